#include <algorithm>
#include <numeric>
#include <ranges>

#include "fusion/common/conflicts.h"
#include "fusion/common/passes.h"
#include "fusion/common/tiles.h"

namespace lanewise::fusion::inline common {
namespace {

constexpr std::int64_t kMaxLocalArrayBytes = 1 << 20;
/// Values for one position that may lie a tile apart and still share few cache lines.
constexpr std::int64_t kMaxInterleaved = 256;

/// How a position in one of the group's own memories splits into the axes' digits and the rest.
struct Digits {
  std::vector<std::size_t> order;  ///< Of the axes, by falling stride.
  Index strides;                   ///< For each axis.
  bool interleaved = false;        ///< The innermost axis goes last.
};

class Cutter {
 public:
  Cutter(MiddleForm& form, Group& group) : form_(form), group_(group) {}

  void run() {
    number_tiles();
    find_digits();
    for (const auto& [memory, digits] : digits_) make_private(memory, digits);
    for (std::size_t at = 0; at < group_.definitions.size(); ++at) cut(at);
    group_.axes.clear();
  }

 private:
  Size bind(const Size& value) {
    if (value.constant()) return value;
    return group_.bindings.emplace_back(form_.new_symbol(), value).first;
  }

  void number_tiles() {
    group_.tile_number = form_.new_symbol();
    if (group_.parallel_repeat != kNone) {
      const Repeat& repeat = form_.repeats[group_.parallel_repeat];
      group_.tiles = repeat.count;
      group_.bindings.emplace_back(repeat.symbol, repeat.first + group_.tile_number * repeat.step);
      for (Definition& definition : group_.definitions) {
        definition.repeats.erase(definition.repeats.begin());
      }
      return;
    }
    graph::Shape counts;
    for (const GroupAxis& axis : group_.axes) counts.push_back(ceil_div(axis.extent, axis.tile));
    group_.tiles = product(counts);
    const Index place = unflatten(group_.tile_number, counts);
    for (std::size_t at = 0; at < group_.axes.size(); ++at) {
      const GroupAxis& axis = group_.axes[at];
      const Size tile = bind(axis.tile);
      const Size start = bind(place[at]) * tile;
      const bool is_even = exact_quotient(axis.extent, axis.tile).has_value();
      const Size offset = form_.new_variable(is_even ? tile : bind(min(tile, axis.extent - start)));
      starts_.push_back(start);
      offsets_.push_back(offset);
      if (offset == 0) continue;
      group_.tile_variables.push_back(offset);
      group_.capacities[offset.atom()->id] = axis.capacity;
      if (axis.extent.constant() && axis.tile == axis.capacity) {
        group_.filled_tiles.insert(offset.atom()->id);
      }
    }
  }

  /// Memory in which the axes are not plain digits stays whole, as a temporary.
  void find_digits() {
    std::set<int> irregular;
    for (const int memory : group_.own_memories) digits_[memory] = {};
    for (std::size_t at = 0; at < group_.definitions.size(); ++at) {
      const Index variables = group_.axis_variables(at);
      const bool tiny = is_tiny(group_.definitions[at], variables);
      for (const Access& access : accesses(group_.definitions[at])) {
        if (!group_.own_memories.contains(access.memory)) continue;
        Digits& digits = digits_[access.memory];
        const Index strides = mapped(variables, [&](const Size& variable) {
          return digit_stride(access.index[0], variable).value_or(0);
        });
        if (digits.strides.empty()) digits.strides = strides;
        if (strides != digits.strides) irregular.insert(access.memory);
        digits.interleaved |= tiny && !variables.empty();
      }
    }
    for (auto& [memory, digits] : digits_) {
      if (!sort_digits(memory, digits)) irregular.insert(memory);
    }
    for (const int memory : irregular) digits_.erase(memory);
  }

  bool sort_digits(int memory, Digits& digits) const {
    std::vector<std::size_t> left(group_.axes.size());
    std::iota(left.begin(), left.end(), 0);
    Size span = product(form_.memories[memory].shape);
    while (!left.empty()) {
      const auto outermost = std::ranges::find_if(left, [&](std::size_t axis) {
        return std::ranges::all_of(left, [&](std::size_t other) {
          return exact_quotient(digits.strides[axis], digits.strides[other]).has_value();
        });
      });
      if (outermost == left.end()) return false;
      const Size& stride = digits.strides[*outermost];
      if (!exact_quotient(span, stride * group_.axes[*outermost].extent)) return false;
      span = stride;
      digits.order.push_back(*outermost);
      left.erase(outermost);
    }
    return true;
  }

  /// The coordinates, in one program's part of the memory, of an element of the whole. `rest` is
  /// its position less the axes' digits.
  std::pair<Index, graph::Shape> locate(int memory, const Digits& digits, Size rest) const {
    Index index;
    graph::Shape shape;
    Size span = product(form_.memories[memory].shape);
    std::size_t innermost = 0;
    for (const std::size_t axis : digits.order) {
      const Size& stride = digits.strides[axis];
      const Size covered = stride * group_.axes[axis].extent;
      const Size above = *exact_quotient(span, covered);
      index.insert(index.end(), {above == 1 ? Size(0) : floor_div(rest, covered), offsets_[axis]});
      shape.insert(shape.end(), {above, group_.axes[axis].capacity});
      if (axis + 1 == group_.axes.size()) innermost = index.size() - 1;
      if (above != 1) rest = mod(rest, stride);
      span = stride;
    }
    index.push_back(rest);
    shape.push_back(span);
    if (digits.interleaved && is_at_most(span, kMaxInterleaved)) {
      for (Index* list : {&index, &shape}) {
        const auto moved = list->begin() + static_cast<std::ptrdiff_t>(innermost);
        std::rotate(moved, moved + 1, list->end());
      }
    } else if (!digits.order.empty() && !span.constant()) {
      // Rows whose length only the launch knows are as many as it says.
      shape[shape.size() - 2] = group_.axes[digits.order.back()].tile;
    }
    return {index, shape};
  }

  void make_private(int memory, const Digits& digits) {
    const Size length = form_.allocation(product(locate(memory, digits, 0).second));
    const std::int64_t most = kMaxLocalArrayBytes / ir::byte_size(form_.memories[memory].dtype);
    group_.privates[memory] = {length, length.constant().value_or(most + 1) > most};
  }

  void cut(std::size_t at) {
    Definition& definition = group_.definitions[at];
    const Index variables = group_.axis_variables(at);
    form_.rewrite_accesses(definition, [&](Access& access) {
      const auto digits = digits_.find(access.memory);
      if (digits == digits_.end()) return;
      Size rest = access.index[0];
      for (const Size& variable : variables) rest = substitute(rest, replacing(variable, 0));
      const auto [index, shape] = locate(access.memory, digits->second, rest);
      access.index = {flatten(index, shape)};
    });
    for (std::size_t axis = 0; axis < variables.size(); ++axis) {
      form_.replace_variable(definition, variables[axis], starts_[axis] + offsets_[axis],
                             {offsets_[axis]});
    }
  }

  MiddleForm& form_;
  Group& group_;
  Index starts_;
  Index offsets_;
  std::map<int, Digits> digits_;
};

}  // namespace

void cut_into_tiles(MiddleForm& form, Group& group) {
  Cutter(form, group).run();
}

}  // namespace lanewise::fusion::inline common
