#pragma once

#include <optional>

#include "ir/function.h"

namespace lanewise::analysis {

/// If a loop only ever combines a carried value with other values, by one op that may be regrouped,
/// that op: add (for `sub` and `mul_add` too), mul, min, max, and, or, or xor.
std::optional<ir::Opcode> find_reduction(const ir::Op& loop, std::size_t position,
                                         ir::MathMode math);

}  // namespace lanewise::analysis
