#pragma once

#include <optional>
#include <vector>

#include "ir/function.h"

namespace lanewise::analysis {

/// If a loop only ever combines a carried value with other values, by one op that may be regrouped,
/// that op: add (for `sub` and `mul_add` too), mul, min, max, and, or, or xor.
std::optional<ir::Opcode> find_reduction(const ir::Op& loop, std::size_t position,
                                         ir::MathMode math);

/// An add or a sub, and which of its operands is the running total.
struct SumStep {
  const ir::Op* op;
  int total;
};

/// Empty unless the carried value is a float sum that fast math may regroup.
std::vector<SumStep> find_steps_of_sum(const ir::Op& loop, std::size_t position);

}  // namespace lanewise::analysis
