#include "fusion/gpu/choose_blocks.h"

#include <algorithm>
#include <ranges>

#include "fusion/gpu/coalescing.h"
#include "fusion/gpu/emit_product.h"
#include "fusion/gpu/lengths.h"
#include "fusion/products.h"
#include "support/limits.h"

namespace lanewise::array::gpu {
namespace {

using Form = Definition::Form;

constexpr std::int64_t kLanes = kSimdGroupSize;
/// A longer row has a program to itself.
constexpr std::int64_t kLongestRowOfSimdGroup = 1024;
/// Several threads share a column that is this long.
constexpr std::int64_t kLongColumn = 64;
/// Where each program must first run a prologue, it repays that over several elements a thread.
constexpr std::int64_t kElementsAfterPrologue = 4;
constexpr double kEnoughPrograms = 64;
constexpr std::int64_t kMostElementsOfThread = 16;

/// The elements that one position on all axes has in a memory of the group's own.
Size elements_in_cell(const Program& program, const Group& group, int memory) {
  Size elements = product(program.memories[memory].shape);
  for (const GroupAxis& axis : group.axes) {
    elements = exact_quotient(elements, axis.extent).value_or(elements);
  }
  return elements;
}

class BlockChooser {
 public:
  BlockChooser(const Program& program, Group& group, const GpuMachine& machine)
      : program_(program), group_(group), axes_(group.axes), machine_(machine) {}

  void run(const Transposes& transposes) {
    for (Definition& definition : group_.definitions) {
      if (definition.form == Form::Product) orient_product(program_, group_, definition);
    }
    if (transposes.count > 0) {
      set_block(axes_[transposes.axis], kTransposedSide);
      set_block(axes_.back(), kTransposedSide);
    } else if (const std::size_t at = heaviest(); group_.definitions[at].form == Form::Product) {
      tile_product(at);
    } else {
      fill_threads(at);
    }
    std::erase_if(axes_, [](const GroupAxis& axis) { return is_at_most(axis.extent, axis.block); });
  }

 private:
  static void set_block(GroupAxis& axis, std::int64_t block) {
    axis.block = axis.capacity = std::clamp<std::int64_t>(block, 1, length_of(axis.extent));
  }

  /// The largest product, or else the definition with the most elements.
  std::size_t heaviest() const {
    const auto weight = [&](const Definition& definition) {
      return std::tuple(definition.form == Form::Product,
                        length_of(group_, definition.all_variables()),
                        definition.form == Form::Fold);
    };
    return std::ranges::max_element(group_.definitions, {}, weight) - group_.definitions.begin();
  }

  /// Values die along a chain, so only the few largest count. Those of unknown length are spilled.
  double private_bytes() const {
    constexpr std::size_t kLiveAtOnce = 3;
    std::vector<double> sizes;
    for (const int memory : group_.own_memories) {
      const auto elements = elements_in_cell(program_, group_, memory).constant().value_or(0);
      sizes.push_back(static_cast<double>(elements) *
                      ir::byte_size(program_.memories[memory].dtype));
    }
    std::ranges::sort(sizes, std::greater());
    double bytes = 0;
    for (const double size : sizes | std::views::take(kLiveAtOnce)) bytes += size;
    for (const GroupAxis& axis : axes_) bytes *= static_cast<double>(axis.capacity);
    return bytes;
  }

  double programs() const {
    double count = 1;
    for (const GroupAxis& axis : axes_) {
      count *= static_cast<double>(length_of(axis.extent)) / static_cast<double>(axis.capacity);
    }
    return count;
  }

  void tile_product(std::size_t at) {
    const ProductAxes sides = find_product_axes(program_, group_, group_.definitions[at]);
    std::vector<GroupAxis*> tiled;
    for (GroupAxis& axis : axes_) {
      if (axis.variables[at] != sides.row && axis.variables[at] != sides.column) continue;
      set_block(axis, kLongestTileSide);
      tiled.push_back(&axis);
    }
    // The other half of shared memory is for the tiles of the operands.
    const double room = static_cast<double>(machine_.shared_bytes) / 2;
    while (!tiled.empty() && (programs() < kEnoughPrograms || private_bytes() > room)) {
      GroupAxis& longer = **std::ranges::max_element(tiled, {}, &GroupAxis::capacity);
      if (longer.capacity <= kShortestTileSide) break;
      set_block(longer, longer.capacity / 2);
    }
  }

  void fill_threads(std::size_t at) {
    const Definition& definition = group_.definitions[at];
    const Index variables = definition.all_variables();
    if (variables.empty()) return;
    const std::int64_t cell = length_of(group_, without(variables, group_.axis_variables(at)));
    const Size fastest = fastest_first(group_, {&definition, 1}, variables)[0];
    const auto columns = std::ranges::find_if(
        axes_, [&](const GroupAxis& axis) { return axis.variables[at] == fastest; });

    std::int64_t positions = machine_.threads;
    if (columns == axes_.end()) {
      positions = cell > kLongestRowOfSimdGroup ? 1 : positions / std::min(cell, kLanes);
    } else {
      std::rotate(columns, columns + 1, axes_.end());
      if (cell >= kLongColumn) return set_block(axes_.back(), kLanes);
      if (cell == 1) positions *= kElementsAfterPrologue;
    }
    for (GroupAxis& axis : std::views::reverse(axes_)) {
      set_block(axis, positions);
      positions /= axis.capacity;
    }
    const double room = static_cast<double>(machine_.shared_bytes) * 3 / 4;
    for (GroupAxis& axis : axes_) {
      const std::int64_t least = axis.variables[at] == fastest ? kLanes : 1;
      while (axis.capacity > least && private_bytes() > room) set_block(axis, axis.capacity / 2);
    }
  }

  const Program& program_;
  Group& group_;
  std::vector<GroupAxis>& axes_;
  const GpuMachine& machine_;
};

}  // namespace

void order_axes(Group& group) {
  std::ranges::stable_sort(group.axes, {}, [&](const GroupAxis& axis) {
    int score = 0;
    for (std::size_t at = 0; at < group.definitions.size(); ++at) {
      score += coalescing(group, group.definitions[at], axis.variables[at]);
    }
    return score;
  });
}

bool make_pointwise(const Program& program, Group& group) {
  const auto has_own_loop = [&](const Definition& definition) {
    return definition.all_variables().size() > group.axes.size() || definition.form != Form::Map;
  };
  if (!group.prologue.empty() || std::ranges::any_of(group.definitions, has_own_loop)) return false;
  const auto is_long = [&](int memory) {
    return !is_at_most(elements_in_cell(program, group, memory), kMostElementsOfThread);
  };
  // What a loop of chunks fills bit by bit may be too long for one thread. It can stay a temporary,
  // unless each of several chunks that run at once has its own.
  const bool has_parallel_chunks = group.parallel_repeat != kNone;
  if (has_parallel_chunks && std::ranges::any_of(group.own_memories, is_long)) return false;
  std::erase_if(group.own_memories, is_long);
  return true;
}

void choose_blocks(const Program& program, Group& group, const Transposes& transposes,
                   const GpuMachine& machine) {
  BlockChooser(program, group, machine).run(transposes);
}

int choose_threads(const Group& group, const GpuMachine& machine) {
  std::int64_t threads = kLanes;
  for (const Nest& nest : group.nests) {
    if (nest.members[0].form == Form::Product) return machine.threads;
    threads = std::max(threads, length_of(group, nest.members[0].all_variables()));
  }
  return static_cast<int>(std::min<std::int64_t>(threads, machine.threads));
}

}  // namespace lanewise::array::gpu
