#include "fusion/common/stage_memory.h"

#include <algorithm>
#include <utility>

#include "support/target.h"
#include "support/text.h"

namespace lanewise::fusion::inline common {
namespace {

/// The nests from the first to the last that touch a memory.
struct Lifetime {
  int first = kNone;
  int last = kNone;
  bool needs_memory = false;  ///< Some load is not of what its own iteration has just stored.
};

/// A value may pass from one iteration of a repeat to the next, so it lives through all of it.
void widen_to_repeats(const Group& group, Lifetime& life, bool is_variable) {
  const auto repeats_of = [&](int nest) -> const std::vector<int>& {
    return group.nests[nest].members[0].repeats;
  };
  if (!is_variable && repeats_of(life.first) == repeats_of(life.last)) return;
  const auto share_repeat = [&](int a, int b) {
    return !repeats_of(a).empty() && !repeats_of(b).empty() && repeats_of(a)[0] == repeats_of(b)[0];
  };
  while (life.first > 0 && share_repeat(life.first - 1, life.first)) --life.first;
  while (life.last + 1 < std::ssize(group.nests) && share_repeat(life.last, life.last + 1)) {
    ++life.last;
  }
}

std::map<int, Lifetime> find_lifetimes(const MiddleForm& form, const Group& group) {
  std::map<int, Lifetime> lifetimes;
  for (int nest = 0; nest < std::ssize(group.nests); ++nest) {
    std::set<std::pair<int, Index>> stored;
    for (const Definition& definition : group.nests[nest].members) {
      for (const Access& access : accesses(definition)) {
        if (!group.privates.contains(access.memory)) continue;
        Lifetime& life = lifetimes[access.memory];
        if (life.first == kNone) life.first = nest;
        life.last = nest;
        if (access.writes) stored.emplace(access.memory, access.index);
        life.needs_memory |= !stored.contains({access.memory, access.index});
      }
    }
  }
  for (auto& [memory, life] : lifetimes) {
    const bool is_variable = !form.memories[memory].is_intermediate;
    life.needs_memory |= is_variable;
    widen_to_repeats(group, life, is_variable);
  }
  return lifetimes;
}

}  // namespace

StageMemory::StageMemory(MiddleForm& form, const Group& group, ir::Builder& build, Stage& stage,
                         PrivateRoom room)
    : form_(form), group_(group), build_(build), stage_(stage), room_(std::move(room)) {
  build.location = group.nests[0].members[0].location;
  stage.programs = group.tiles;
  place_locals();
}

void StageMemory::place_locals() {
  const std::map<int, Lifetime> lifetimes = find_lifetimes(form_, group_);
  std::vector<std::pair<int, Lifetime>> by_birth(lifetimes.begin(), lifetimes.end());
  std::ranges::stable_sort(by_birth, {}, [](const auto& entry) { return entry.second.first; });

  struct Slot {
    ir::Value* array;
    int busy_until;
  };
  std::vector<Slot> slots;
  std::int64_t bytes = 0;
  for (const auto& [index, life] : by_birth) {
    Place& place = places_[index];
    if (!life.needs_memory) continue;
    const Memory& memory = form_.memories[index];
    const Private& own = group_.privates.at(index);
    const std::int64_t length = std::max<std::int64_t>(own.length.offset(), 1);
    const auto free = std::ranges::find_if(slots, [&, first = life.first](const Slot& slot) {
      return slot.busy_until < first && slot.array->type.scalar == memory.dtype &&
             slot.array->producer->numbers[0] >= length;
    });
    if (!own.spilled && free != slots.end()) {
      free->busy_until = life.last;
      place.buffer = free->array;
    } else if (!own.spilled && bytes + length * ir::byte_size(memory.dtype) <= room_.bytes) {
      bytes += length * ir::byte_size(memory.dtype);
      place.buffer = new_array(memory.dtype, length, memory.name);
      slots.push_back({place.buffer, life.last});
    } else {
      stage_.programs = room_.spilling_programs;
      const int position = new_temporary(memory.dtype, own.length * stage_.programs);
      place = {new_parameter(memory.name, ir::Type::buffer(memory.dtype),
                             {Source::Kind::Temporary, position}),
               own.length};
    }
  }
}

ir::Value* StageMemory::new_array(ir::Scalar dtype, std::int64_t length, const std::string& name) {
  const SaveAndRestore outermost(build_.region, build_.function.body);
  return build_.array(room_.array, dtype, length, name);
}

ir::Value* StageMemory::new_parameter(const std::string& name, ir::Type type, Source source) {
  stage_.sources.push_back(std::move(source));
  return build_.function.add_parameter(name, type);
}

int StageMemory::new_temporary(ir::Scalar dtype, const Size& length) {
  form_.plan.temporaries.push_back({dtype, length});
  return static_cast<int>(form_.plan.temporaries.size()) - 1;
}

StageMemory::Place StageMemory::place_outside(int index) {
  Memory& memory = form_.memories[index];
  Source source{Source::Kind::Argument, memory.position};
  if (memory.role == Memory::Role::Result) source.kind = Source::Kind::Result;
  if (memory.is_internal()) {
    if (memory.temporary == kNone)
      memory.temporary = new_temporary(memory.dtype, form_.allocation(product(memory.shape)));
    source = {Source::Kind::Temporary, memory.temporary};
  }
  ir::Value* buffer = new_parameter(memory.name, ir::Type::buffer(memory.dtype), source);
  ir::Parameter& tensor = build_.function.parameters.back();
  if (!memory.contiguous && memory.shape.size() > 1) {
    tensor.rank = static_cast<int>(memory.shape.size());
  }
  const std::optional<std::int64_t> length = product(memory.shape).constant();
  tensor.fits_cache = length && *length < kLeastUncachedBytes / ir::byte_size(memory.dtype);
  return {buffer};
}

const StageMemory::Place& StageMemory::place_of(int memory) {
  const auto known = places_.find(memory);
  return known != places_.end() ? known->second : places_[memory] = place_outside(memory);
}

ir::Value* StageMemory::integer(const Size& size) {
  ir::Value*& value = integers_[size];
  if (value == nullptr) {
    const std::string name =
        size.atom() != nullptr ? concat("size", size.atom()->id) : concat("sum", integers_.size());
    value = new_parameter(name, ir::kInt, {Source::Kind::Integer, 0, size});
  }
  return value;
}

ir::Value* StageMemory::scalar(int position, ir::Scalar type) {
  ir::Value*& value = scalars_[position];
  if (value == nullptr) {
    value = new_parameter(form_.graph.arguments[position].name, ir::Type::of(type),
                          {Source::Kind::Argument, position});
  }
  return value;
}

ir::Value* StageMemory::scratch(ir::Scalar dtype, std::int64_t length) {
  const auto fits = std::ranges::find_if(free_scratch_, [&](const ir::Value* array) {
    return array->type.scalar == dtype && array->producer->numbers[0] >= length;
  });
  if (fits == free_scratch_.end()) {
    return used_scratch_.emplace_back(new_array(dtype, length, "packed"));
  }
  used_scratch_.push_back(*fits);
  free_scratch_.erase(fits);
  return used_scratch_.back();
}

void StageMemory::release_scratch() {
  free_scratch_.insert(free_scratch_.begin(), used_scratch_.begin(), used_scratch_.end());
  used_scratch_.clear();
}

}  // namespace lanewise::fusion::inline common
