// Stands a pair of Float32s in for a Float64: about 48 bits, with Float32's range.
#pragma once

#include <optional>

#include "passes/math/pair.h"

namespace lanewise::passes::math {

/// From the bits of a Float64 in a UInt64.
Pair pair_from_double_bits(Expr bits);
Pair pair_from_integer(Expr integer);
/// Truncates and saturates.
Expr pair_to_integer(const Pair& x, ir::Scalar type);

/// `eq`, `ne`, `lt` or `le`.
Expr compare_pairs(ir::Opcode opcode, const Pair& a, const Pair& b);
/// An element-wise op. Empty for the functions that have no such form.
std::optional<Pair> apply_to_pairs(ir::Opcode opcode, const std::vector<Pair>& operands);

}  // namespace lanewise::passes::math
