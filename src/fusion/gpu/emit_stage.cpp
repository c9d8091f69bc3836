#include "fusion/gpu/emit_stage.h"

#include <algorithm>

#include "fusion/gpu/emit_fold.h"
#include "fusion/gpu/emit_product.h"
#include "graph/dependence.h"
#include "ir/simplifier.h"
#include "support/limits.h"

namespace lanewise::array::gpu {
namespace {

using ir::Opcode;
using ir::Value;
using ir::Values;
using Form = Definition::Form;

/// Where memory is spilled, programs are as many as have slices within this, and these bounds.
constexpr std::int64_t kSpilledBytes = 64 << 20;
constexpr std::int64_t kFewestSpillingPrograms = 32;
constexpr std::int64_t kMostSpillingPrograms = 1024;
constexpr std::int64_t kMostBytesOfThread = 1024;
/// The emitter exchanges words of this size, and rounds arrays up to it.
constexpr std::int64_t kWordBytes = 8;

bool is_product(const Nest& nest) {
  return nest.members[0].form == Form::Product;
}

/// How the threads share each nest, and the scratch that this takes.
struct Schedule {
  std::map<const Nest*, Layout> layouts;
  std::map<const Nest*, Tile> tiles;
  std::map<ir::Scalar, int> scratch;

  Schedule(const Program& program, const Group& group, int threads, std::int64_t tile_bytes,
           bool has_matrices) {
    std::set<ir::Scalar> product_types;
    for (const Nest& nest : group.nests) {
      if (is_product(nest)) product_types.insert(nest.members[0].operands[0]->type);
    }
    for (const Nest& nest : group.nests) {
      if (is_product(nest)) {
        const Definition& product = nest.members[0];
        const std::int64_t bytes = tile_bytes / std::ssize(product_types);
        tiles[&nest] = choose_tile(program, group, product, threads, bytes, has_matrices);
        reserve(product.operands[0]->type, tiles[&nest].elements());
        continue;
      }
      const Layout& layout = layouts[&nest] = lay_out(group, nest, threads);
      for (const ir::Scalar type : fold_scratch(nest, layout, threads)) reserve(type, threads);
    }
  }

  void reserve(ir::Scalar type, int length) { scratch[type] = std::max(scratch[type], length); }
};

PrivateRoom find_room(const Program& program, const Group& group, const Schedule& schedule,
                      int threads, const GpuMachine& machine) {
  Size slice_bytes = 0;
  for (const auto& [memory, own] : group.privates) {
    slice_bytes = slice_bytes + own.length * ir::byte_size(program.memories[memory].dtype);
  }
  const Size fitting = min(floor_div(kSpilledBytes, slice_bytes), kMostSpillingPrograms);
  const Size programs = min(group.blocks, max(fitting, kFewestSpillingPrograms));
  if (threads == 1) return {Opcode::LocalArray, kMostBytesOfThread, programs};

  const std::int64_t for_collectives = threads + threads / kSimdGroupSize + 1;
  const auto arrays = static_cast<std::int64_t>(group.privates.size() + schedule.scratch.size());
  std::int64_t bytes = machine.shared_bytes - (for_collectives + arrays) * kWordBytes;
  for (const auto& [type, length] : schedule.scratch) bytes -= length * ir::byte_size(type);
  return {Opcode::SharedArray, bytes, programs};
}

class StageEmitter {
 public:
  StageEmitter(const Writer& writer, const Schedule& schedule, StageMemory& memory)
      : writer_(writer),
        build_(writer.build),
        terms_(writer.terms),
        schedule_(schedule),
        memory_(memory) {}

  void run(const Size& programs) {
    const Group& group = writer_.group;
    const auto emit_block = [&](Value* number) {
      terms_.bind(group.block_number, number);
      for (const auto& [symbol, value] : group.bindings) terms_.bind(symbol, terms_.size(value));
      emit_nests(group.nests, 0);
    };
    Value* first = build_.query(Opcode::ProgramId, 0);
    if (programs == group.blocks) return emit_block(first);
    in_order(first, terms_.size(group.blocks), build_.query(Opcode::NumGroups, 0), emit_block);
  }

 private:
  /// A loop in which all threads finish each iteration before any begins the next.
  void in_order(Value* first, Value* stop, Value* step, const std::function<void(Value*)>& body) {
    meet();
    build_.for_loop(first, stop, step, {}, [&](Value* index, const Values&) {
      body(index);
      meet();
      return Values{};
    });
  }

  void meet() {
    if (!touched_.empty()) writer_.barrier();
    touched_.clear();
  }

  /// Makes the threads meet if the nest conflicts with anything since they last did.
  void wait_for_memory(const Nest& nest) {
    std::map<int, bool> touches;
    for (const Definition& member : nest.members) {
      for (const Access& access : accesses(member)) touches[access.memory] |= access.writes;
    }
    std::erase_if(touches, [&](const auto& touch) { return buffer_of(touch.first) == nullptr; });
    const auto conflicts = [&](const auto& touch) {
      return std::ranges::any_of(touched_, [&](const auto& earlier) {
        return (touch.second || earlier.second) && may_share(touch.first, earlier.first);
      });
    };
    if (std::ranges::any_of(touches, conflicts)) meet();
    for (const auto& [memory, writes] : touches) touched_[memory] |= writes;
  }

  const Value* buffer_of(int memory) const { return memory_.place_of(memory).buffer; }

  /// A shared array is used again once its value is dead.
  bool may_share(int first, int second) const {
    return buffer_of(first) == buffer_of(second) ||
           sharing(writer_.program, first, second) != Sharing::None;
  }

  /// The nests share their first `depth` repeats.
  void emit_nests(std::span<const Nest> nests, std::size_t depth) {
    const auto repeat_of = [&](const Nest& nest) {
      const std::vector<int>& repeats = nest.members[0].repeats;
      return depth < repeats.size() ? repeats[depth] : kNone;
    };
    while (!nests.empty()) {
      const int index = repeat_of(nests[0]);
      build_.location = nests[0].members[0].location;
      if (index == kNone) {
        emit_nest(nests[0]);
        nests = nests.subspan(1);
        continue;
      }
      const auto end =
          std::ranges::find_if(nests, [&](const Nest& nest) { return repeat_of(nest) != index; });
      const Repeat& repeat = writer_.program.repeats[index];
      Value* first = terms_.size(repeat.first);
      Value* stop = terms_.size(repeat.first + repeat.count * repeat.step);
      in_order(first, stop, build_.integer(repeat.step), [&](Value* start) {
        terms_.bind(repeat.symbol, start);
        emit_nests({nests.begin(), end}, depth + 1);
      });
      nests = {end, nests.end()};
    }
  }

  void emit_nest(const Nest& nest) {
    wait_for_memory(nest);
    terms_.begin_nest(nest);
    if (is_product(nest)) return emit_product(writer_, nest.members[0], schedule_.tiles.at(&nest));
    const Layout& layout = schedule_.layouts.at(&nest);
    const auto folds = [](const Definition& member) { return member.form == Form::Fold; };
    if (std::ranges::any_of(nest.members, folds)) return emit_fold(writer_, nest, layout);
    build_.when(writer_.is_used(layout), [&] {
      writer_.share(layout.outer, {}, [&](const Values&) {
        for (const Definition& member : nest.members) terms_.store(member);
        return Values{};
      });
    });
  }

  const Writer& writer_;
  ir::Builder& build_;
  TermEmitter& terms_;
  const Schedule& schedule_;
  StageMemory& memory_;
  /// The memories that have been used since the threads last met, and whether each was written.
  std::map<int, bool> touched_;
};

}  // namespace

Stage emit_stage(const Graph& graph, const Program& program, const Group& group, std::string name,
                 int threads, const GpuMachine& machine, Temporaries& temporaries) {
  auto function = std::make_shared<ir::Function>(std::move(name));
  function->math = graph.math;
  function->has_chosen_rounding = true;
  function->bounds = ir::BoundsMode::Off;
  function->files = graph.files;
  passes::Simplifier build(*function);
  build.location = group.nests[0].members[0].location;

  // A device's matrices add their products in an order of their own.
  const bool has_matrices = machine.has_matrices && graph.math == ir::MathMode::Fast;
  const Schedule schedule(program, group, threads, machine.shared_bytes / 2, has_matrices);
  Stage stage{.function = function, .threads = threads};
  StageMemory memory(program, group, build, stage, temporaries,
                     find_room(program, group, schedule, threads, machine));
  TermEmitter terms(graph, program, build, memory);
  Writer writer{program, group, build, terms, threads};
  for (const auto& [type, length] : schedule.scratch) {
    writer.scratch[type] = build.array(Opcode::SharedArray, type, length, "scratch");
  }
  StageEmitter(writer, schedule, memory).run(stage.programs);
  return stage;
}

}  // namespace lanewise::array::gpu
