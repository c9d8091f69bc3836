#include <algorithm>
#include <ranges>

#include "fusion/common/tiles.h"
#include "fusion/gpu/coalescing.h"
#include "fusion/gpu/lengths.h"
#include "fusion/gpu/passes.h"
#include "schedules/gpu/matmul.h"
#include "support/limits.h"

namespace lanewise::fusion::gpu {
namespace {

/// A longer row has a program to itself.
constexpr std::int64_t kLongestRowOfSimdGroup = 1024;
/// Several threads share a column that is this long.
constexpr std::int64_t kLongColumn = 64;
/// Where each program must first run a prologue, it repays that over several elements a thread.
constexpr std::int64_t kElementsAfterPrologue = 4;
constexpr double kEnoughPrograms = 64;
constexpr std::int64_t kMostElementsOfThread = 16;

class TileChooser {
 public:
  TileChooser(const MiddleForm& form, Group& group)
      : form_(form), group_(group), axes_(group.axes), machine_(*form.machine.gpu) {}

  void run() {
    orient_products(form_, group_);
    if (const std::size_t at = heaviest(); group_.definitions[at].is_product()) {
      tile_product(at);
    } else {
      fill_threads(at);
    }
  }

 private:
  static void set_tile(GroupAxis& axis, std::int64_t tile) {
    axis.set_tile(std::min(tile, length_of(axis.extent)));
  }

  /// The largest product, or else the definition with the most elements.
  std::size_t heaviest() const {
    const auto weight = [&](const Definition& definition) {
      return std::tuple(definition.is_product(), length_of(group_, definition.all_variables()),
                        definition.is_reduction());
    };
    return std::ranges::max_element(group_.definitions, {}, weight) - group_.definitions.begin();
  }

  /// Memory of unknown length is spilled, and does not count.
  double private_bytes() const {
    double bytes = private_bytes_in_cell(form_, group_, [](const Size& size) {
      return static_cast<double>(size.constant().value_or(0));
    });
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
    const ProductAxes sides = find_product_axes(form_, group_, group_.definitions[at]);
    std::vector<GroupAxis*> tiled;
    for (GroupAxis& axis : axes_) {
      if (axis.variables[at] != sides.row && axis.variables[at] != sides.column) continue;
      set_tile(axis, schedules::gpu::kLongestTileSide);
      tiled.push_back(&axis);
    }
    // The other half of shared memory is for the tiles of the operands.
    const double room = static_cast<double>(machine_.shared_bytes) / 2;
    while (!tiled.empty() && (programs() < kEnoughPrograms || private_bytes() > room)) {
      GroupAxis& longer = **std::ranges::max_element(tiled, {}, &GroupAxis::capacity);
      if (longer.capacity <= schedules::gpu::kShortestTileSide) break;
      set_tile(longer, longer.capacity / 2);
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
      positions = cell > kLongestRowOfSimdGroup
                      ? 1
                      : positions / std::min<std::int64_t>(cell, kSimdGroupSize);
    } else {
      std::rotate(columns, columns + 1, axes_.end());
      if (cell >= kLongColumn) return set_tile(axes_.back(), kSimdGroupSize);
      if (cell == 1) positions *= kElementsAfterPrologue;
    }
    for (GroupAxis& axis : std::views::reverse(axes_)) {
      set_tile(axis, positions);
      positions /= axis.capacity;
    }
    const double room = static_cast<double>(machine_.shared_bytes) * 3 / 4;
    for (GroupAxis& axis : axes_) {
      const std::int64_t least = axis.variables[at] == fastest ? kSimdGroupSize : 1;
      while (axis.capacity > least && private_bytes() > room) set_tile(axis, axis.capacity / 2);
    }
  }

  const MiddleForm& form_;
  Group& group_;
  std::vector<GroupAxis>& axes_;
  const schedules::GpuMachine& machine_;
};

/// Whether the group has no loop but over its axes, so that one thread can take each cell.
bool make_pointwise(const MiddleForm& form, Group& group) {
  const auto has_own_loop = [&](const Definition& definition) {
    return definition.all_variables().size() > group.axes.size() || !definition.is_map();
  };
  if (!group.prologue.empty() || std::ranges::any_of(group.definitions, has_own_loop)) return false;
  const auto is_long = [&](int memory) {
    return !is_at_most(elements_in_cell(form, group, memory), kMostElementsOfThread);
  };
  // What a loop of chunks fills bit by bit may be too long for one thread. It can stay a temporary,
  // unless each of several chunks that run at once has its own.
  const bool has_parallel_chunks = group.parallel_repeat != kNone;
  if (has_parallel_chunks && std::ranges::any_of(group.own_memories, is_long)) return false;
  std::erase_if(group.own_memories, is_long);
  return true;
}

}  // namespace

void order_axes(MiddleForm& /*form*/, Group& group) {
  std::ranges::stable_sort(group.axes, {}, [&](const GroupAxis& axis) {
    int score = 0;
    for (std::size_t at = 0; at < group.definitions.size(); ++at) {
      score += coalescing(group, group.definitions[at], axis.variables[at]);
    }
    return score;
  });
}

void choose_gpu_tiles(MiddleForm& form, Group& group) {
  if (group.staged_loads == 0) {
    if (make_pointwise(form, group)) return;
    TileChooser(form, group).run();
  }
  drop_covered_axes(group);
  group.threads = form.machine.gpu->threads;
}

}  // namespace lanewise::fusion::gpu
