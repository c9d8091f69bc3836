#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/function.h"

namespace lanewise::analysis {

/// How a loop computes the next value of an integer that it carries.
struct Recurrence {
  std::vector<std::size_t> sources;  ///< The positions of the carried values that flow into it.
  bool grows = false;                ///< It adds to or multiplies its last value, and never halves.
  bool wraps = false;                ///< A mask or a remainder stands between it and some source.
};

Recurrence find_recurrence(const ir::Op& loop, std::size_t position);

/// The `low` and `high` of `low + (high - low) // 2`.
std::optional<std::array<const ir::Value*, 2>> ends_of_midpoint(const ir::Op& op);

}  // namespace lanewise::analysis
