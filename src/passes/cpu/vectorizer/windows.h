#pragma once

#include <optional>

#include "ir/function.h"

namespace lanewise::passes::cpu::vectorizer {

/// A few runs of consecutive elements that hold all the lanes of an access, so that plain loads or
/// stores and some shuffles can stand in for a gather or scatter.
struct Windows {
  int width = 0;
  ir::Numbers starts;
  /// For each lane, where its element lies in the windows laid end to end.
  ir::Numbers positions;

  /// For each element of a window, the lane that names it, or `absent`.
  ir::Numbers lanes_of(std::size_t window, std::int64_t absent) const;
};

/// Windows of that width which stay within `low` to `high`, unless too many are needed.
std::optional<Windows> cover(const ir::Numbers& offsets, int width, std::int64_t low,
                             std::int64_t high);

/// Windows that may reach past the lanes' own elements, and so need masks.
std::optional<Windows> masked_windows(const ir::Numbers& offsets);
/// Windows of which every element is some lane's.
std::optional<Windows> exact_windows(const ir::Numbers& offsets);

/// How far below and above an unmasked load's own element the loads beside it are sure to read.
/// Loads of `x[2 * i]` and `x[2 * i + 1]` then choose the same windows.
std::pair<std::int64_t, std::int64_t> reach_of_neighbours(const ir::Op& load);

}  // namespace lanewise::passes::cpu::vectorizer
