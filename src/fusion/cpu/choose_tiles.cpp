#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "fusion/common/merge_axes.h"
#include "fusion/common/tiles.h"
#include "fusion/cpu/passes.h"
#include "fusion/cpu/product_tiles.h"

namespace lanewise::fusion::cpu {
namespace {

/// Elements that a program's longest loop should visit, to make its start-up negligible.
constexpr double kElementsInTile = 4096;
/// A run along memory that is long enough for the prefetcher, and one that fills a cache line.
constexpr double kLongRun = 512;
constexpr double kShortRun = 32;
/// The sides of a transposition's tile: one with long runs both ways, and one whose values fit in
/// the first-level cache.
constexpr std::int64_t kLargeSquare = 128;
constexpr std::int64_t kSmallSquare = 32;
/// Each tile of a product's rows packs the right operand again, which these many repay. They are
/// worth more than keeping the tile in the second-level cache.
constexpr std::int64_t kWantedProductRows = 96;
constexpr std::int64_t kFewestProductRows = 12;
constexpr double kWantedPrograms = 8;
/// Below this much work, more programs would not be given to more cores.
constexpr double kParallelWork = 1 << 18;

std::int64_t power_of_two_below(double value) {
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::clamp(value, 1.0, 1e9))));
}

class TileChooser {
 public:
  TileChooser(const MiddleForm& form, Group& group)
      : form_(form), group_(group), axes_(group.axes), machine_(form.machine) {}

  void run() {
    order_axes();
    drop_tiny_axes();
    if (axes_.empty()) return;
    orient_products(form_, group_);
    const Definition* product = nullptr;
    for (const Definition& definition : group_.definitions) {
      if (!definition.is_product()) continue;
      if (product == nullptr || form_.work(definition) > form_.work(*product)) {
        product = &definition;
      }
    }
    if (product != nullptr) {
      tile_product(*product);
    } else {
      fill_from_inside();
    }
    drop_covered_axes(group_);
  }

 private:
  auto places() const { return std::views::iota(std::size_t{0}, group_.definitions.size()); }
  double length(const GroupAxis& axis) const { return form_.estimate(axis.extent); }
  double lanes() const { return machine_.vector_bytes / 4.0; }

  /// Whether the axis runs along memory in some access to what other kernels see.
  bool runs_along_memory(const GroupAxis& axis) const {
    return std::ranges::any_of(places(), [&](std::size_t at) {
      return std::ranges::any_of(accesses(group_.definitions[at]), [&](const Access& access) {
        return !group_.own_memories.contains(access.memory) &&
               coefficient_of(access.index.back(), axis.variables[at]) == Size(1);
      });
    });
  }

  void order_axes() {
    std::ranges::stable_sort(axes_, {}, [&](const GroupAxis& axis) {
      int score = 0;
      for (const std::size_t at : places()) {
        score += contiguity(group_.definitions[at], axis.variables[at]);
      }
      return runs_along_memory(axis) ? std::pair(1, score) : std::pair(0, 0);
    });
  }

  void drop_tiny_axes() {
    std::int64_t dropped = 1;
    while (axes_.size() > 1) {
      const std::int64_t extent = axes_.back().extent.constant().value_or(kTinyExtent + 1);
      dropped *= extent;
      if (extent > kTinyExtent || dropped > kTinySpace) return;
      axes_.pop_back();
    }
  }

  /// The iterations of one definition for one position on all axes.
  Size space_in_cell(std::size_t at) const {
    return space_of(without(group_.definitions[at].all_variables(), group_.axis_variables(at)));
  }

  double cell_bytes() const {
    return private_bytes_in_cell(form_, group_,
                                 [&](const Size& size) { return form_.estimate(size); });
  }

  /// What one position along `axis` reads that more than one definition needs.
  double reread_bytes(const GroupAxis& axis) const {
    std::map<int, std::vector<double>> readers;
    for (const std::size_t at : places()) {
      const Definition& definition = group_.definitions[at];
      const Index inner = without(definition.all_variables(), group_.axis_variables(at));
      std::map<int, double> bytes;
      for (const Access& access : accesses(definition)) {
        if (access.writes || group_.own_memories.contains(access.memory)) continue;
        if (!mentions(access.index, axis.variables[at])) continue;
        double size = ir::byte_size(form_.memories[access.memory].dtype);
        for (const Size& variable : inner) {
          if (mentions(access.index, variable)) size *= form_.estimate(extent_of(variable));
        }
        bytes[access.memory] = std::max(bytes[access.memory], size);
      }
      for (const auto& [memory, size] : bytes) readers[memory].push_back(size);
    }
    double total = 0;
    for (const auto& [memory, sizes] : readers) {
      if (sizes.size() > 1) total += std::ranges::max(sizes);
    }
    return total;
  }

  double programs() const {
    double count = 1;
    for (const GroupAxis& axis : axes_) {
      count *= std::ceil(length(axis) / static_cast<double>(axis.capacity));
    }
    return count;
  }

  /// Halves the tile while that gives idle cores something to do.
  void share_out(GroupAxis& axis, double least) {
    double work = 0;
    for (const Definition& definition : group_.definitions) work += form_.work(definition);
    if (work < kParallelWork || !axis.tile.constant()) return;
    while (programs() < kWantedPrograms && static_cast<double>(axis.capacity) >= 2 * least) {
      axis.set_tile(power_of_two_below(static_cast<double>(axis.capacity - 1)));
    }
  }

  void tile_product(const Definition& product) {
    const auto at = static_cast<std::size_t>(&product - group_.definitions.data());
    const ProductAxes sides = find_product_axes(form_, group_, product);
    const schedules::MatmulProblem problem = describe_product(group_, product, sides);
    const schedules::MatmulTile tile = largest_product_tile(problem);
    std::vector<GroupAxis*> tiled;
    for (GroupAxis& axis : axes_) {
      const Size& variable = axis.variables[at];
      if (variable != sides.row && variable != sides.column) continue;
      const std::int64_t wanted = variable == sides.row ? tile.rows : tile.columns;
      axis.set_tile(std::min(wanted, axis.extent.constant().value_or(wanted)));
      tiled.push_back(&axis);
    }
    if (tiled.empty()) return;
    // The longer side gives way until the tile's values stay in the second-level cache.
    const double room = static_cast<double>(machine_.second_cache_bytes) / 2;
    const double reread = tiled.size() == 1 ? reread_bytes(*tiled[0]) : 0;
    while (true) {
      double cells = 1;
      for (const GroupAxis* axis : tiled) cells *= static_cast<double>(axis->capacity);
      GroupAxis& longer = **std::ranges::max_element(tiled, {}, &GroupAxis::capacity);
      const bool fits = longer.capacity > kWantedProductRows
                            ? cells * (cell_bytes() + reread) <= room
                            : cells * cell_bytes() <= kMostProductTileBytes;
      if (fits || longer.capacity <= kFewestProductRows) break;
      const auto strips = static_cast<double>(longer.capacity - 1) / kFewestProductRows;
      longer.set_tile(kFewestProductRows * power_of_two_below(strips));
    }
    balance_tiles(product, sides, problem);
  }

  void balance_tiles(const Definition& product, const ProductAxes& sides,
                     const schedules::MatmulProblem& problem) {
    const auto at = static_cast<std::size_t>(&product - group_.definitions.data());
    const Size& depth = extent_of(product.reduced[0]);
    const bool is_regular = !has_variable(depth) && !form_.mentions_repeat(depth);
    MatmulSizes whole{1, 1, is_regular ? depth : Size(1), 1};
    GroupAxis* rows = nullptr;
    GroupAxis* columns = nullptr;
    for (GroupAxis& axis : axes_) {
      if (axis.variables[at] == sides.row) {
        rows = &axis;
        whole.rows = axis.extent;
      } else if (axis.variables[at] == sides.column) {
        columns = &axis;
        whole.columns = axis.extent;
      } else {
        whole.batches = whole.batches * axis.extent;
      }
    }
    // A side that programs cannot share is only more work for each element of the other.
    for (const auto& [axis, side] : {std::pair(rows, sides.row), {columns, sides.column}}) {
      if (axis != nullptr || side == 0) continue;
      whole.depth = whole.depth * static_cast<std::int64_t>(form_.estimate(extent_of(side)));
    }
    const auto capacity = [](const GroupAxis* axis) { return axis ? axis->capacity : 1; };
    const auto [height, width] =
        balance_product_tiles(problem, whole, {capacity(rows), capacity(columns)}, machine_);
    for (const auto& [axis, tile] : {std::pair(rows, height), {columns, width}}) {
      if (axis == nullptr) continue;
      axis->tile = tile;
      axis->capacity = tile.constant().value_or(axis->capacity);
    }
  }

  /// Whether so much of the work is in tiny loops that the tile should fill a vector.
  bool wants_whole_vector() const {
    double across_tile = 0;
    double within_cell = 0;
    for (const std::size_t at : places()) {
      const Definition& definition = group_.definitions[at];
      const double work = form_.estimate(space_in_cell(at)) * cost(definition.roots());
      (is_tiny(definition, group_.axis_variables(at)) ? across_tile : within_cell) += work;
    }
    return 4 * across_tile > within_cell / lanes();
  }

  void fill_from_inside() {
    Size widest = 1;
    for (const std::size_t at : places()) {
      const Size space = space_in_cell(at);
      if (form_.estimate(space) > form_.estimate(widest)) widest = space;
    }
    const double first_cache = static_cast<double>(machine_.first_cache_bytes);
    double room = std::min(kElementsInTile / form_.estimate(widest),
                           first_cache / 2 / std::max(cell_bytes(), 1.0));

    GroupAxis& innermost = axes_.back();
    GroupAxis* second = axes_.size() > 1 ? &axes_[axes_.size() - 2] : nullptr;
    if (second != nullptr && runs_along_memory(*second) && transposes(*second, innermost)) {
      const std::int64_t side = group_.own_memories.empty() ? kLargeSquare : kSmallSquare;
      innermost.set_tile(side);
      second->set_tile(side);
      return;
    }
    if (repeats_within_lines(innermost)) {
      for (GroupAxis& axis : axes_) axis.set_tile(1);
      return;
    }
    double least = wants_whole_vector() ? lanes() : 1;
    if (is_column_axis(innermost)) {
      least = 4 * lanes();
      room = std::max(room, form_.estimate(widest) > kShortRun ? least : kLongRun);
    }
    room = std::max(room, least);

    // Where only the launch knows how much a position holds, it also says how many make a tile.
    Size held = form_.mentions_repeat(widest) || has_variable(widest) ? Size(1) : widest;
    for (GroupAxis& axis : std::views::reverse(axes_)) {
      if (!held.constant() && least == 1) {
        axis.capacity = kTinySpace * kTinyExtent;
        const auto elements = static_cast<std::int64_t>(kElementsInTile);
        axis.tile = max(min(floor_div(elements, max(held, 1)), axis.capacity), 1);
        return;
      }
      axis.set_tile(power_of_two_below(room));
      if (axis.extent.constant() && length(axis) > static_cast<double>(axis.capacity)) {
        return share_out(axis, least);
      }
      room /= length(axis);
      held = held * axis.extent;
      least = 1;
      if (&axis == axes_.data()) share_out(axis, &axis == &innermost ? lanes() : 1);
    }
  }

  /// Whether a long repeat walks along memory, as a scan of rows does, and nothing in a repeat runs
  /// along the axis. A longer tile would have each step touch a cache line for each of its rows.
  bool repeats_within_lines(const GroupAxis& axis) const {
    bool walks = false;
    for (const std::size_t at : places()) {
      const Definition& definition = group_.definitions[at];
      if (definition.repeats.empty()) continue;
      if (space_in_cell(at) != 1) return false;
      const Repeat& repeat = form_.repeats[definition.repeats.back()];
      for (const Access& access : accesses(definition)) {
        const auto steps_by_one = [&](const Size& leaf) {
          const Size step = coefficient_of(access.index.back(), leaf).value_or(0);
          return step == 1 || step == -1;
        };
        if (!mentions(access.index, axis.variables[at]) || !mentions(access.index, repeat.symbol))
          continue;
        if (!group_.own_memories.contains(access.memory) && steps_by_one(axis.variables[at])) {
          return false;
        }
        walks |= steps_by_one(repeat.symbol) && form_.estimate(repeat.count) > kShortRun;
      }
    }
    return walks;
  }

  /// Whether the largest accesses run along the axis, so that it must be long to fill vectors.
  bool is_column_axis(const GroupAxis& axis) const {
    return std::ranges::any_of(places(), [&](std::size_t at) {
      const Definition& definition = group_.definitions[at];
      const Index variables = definition.all_variables();
      return std::ranges::any_of(accesses(definition), [&](const Access& access) {
        const auto is_mentioned = [&](const Size& it) { return mentions(access.index, it); };
        return !access.writes && !group_.own_memories.contains(access.memory) &&
               variables.size() > axes_.size() && std::ranges::all_of(variables, is_mentioned) &&
               coefficient_of(access.index.back(), axis.variables[at]) == Size(1);
      });
    });
  }

  /// Whether some access runs along `outer` and jumps along `inner`.
  bool transposes(const GroupAxis& outer, const GroupAxis& inner) const {
    return std::ranges::any_of(places(), [&](std::size_t at) {
      return std::ranges::any_of(accesses(group_.definitions[at]), [&](const Access& access) {
        return coefficient_of(access.index.back(), outer.variables[at]) == Size(1) &&
               mentions(access.index, inner.variables[at]);
      });
    });
  }

  const MiddleForm& form_;
  Group& group_;
  std::vector<GroupAxis>& axes_;
  const schedules::Machine& machine_;
};

}  // namespace

void choose_cpu_tiles(MiddleForm& form, Group& group) {
  TileChooser(form, group).run();
}

}  // namespace lanewise::fusion::cpu
