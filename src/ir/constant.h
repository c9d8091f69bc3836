// Constants and their folding.
//
// A number's "bits" are 64 wide: 0 or 1 for a bool, an integer extended by its own signedness, and
// a float's own format in the low bits (a double for a weak float).
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ir/function.h"

namespace lanewise::ir {

/// Wraps an integer, or a float's raw bits, to the width of `scalar`.
std::uint64_t wrap_bits(Scalar scalar, std::uint64_t bits);
std::uint64_t float_to_bits(Scalar scalar, double value);
double bits_to_float(Scalar scalar, std::uint64_t bits);
std::uint64_t least_bits(Scalar scalar);
std::uint64_t greatest_bits(Scalar scalar);
/// The operand that leaves the other unchanged, for add, mul, min, max, and, or and xor.
std::uint64_t identity_bits(Opcode opcode, Scalar scalar);

/// The result of an element-wise op. `from` is the type of its last operand, and `to` its result's.
std::uint64_t evaluate(Opcode opcode, Scalar from, Scalar to,
                       std::span<const std::uint64_t> operands);

/// The value of a constant integer or bool, in every lane.
inline std::optional<std::int64_t> constant_integer(const Value* value) {
  if (!value->is_constant || is_float(value->type.scalar)) return std::nullopt;
  return static_cast<std::int64_t>(value->bits);
}

inline std::optional<double> constant_float(const Value* value) {
  if (!value->is_constant || !is_float(value->type.scalar)) return std::nullopt;
  return bits_to_float(value->type.scalar, value->bits);
}

inline bool is_true(const Value* value) {
  return constant_integer(value) == 1;
}
inline bool is_false(const Value* value) {
  return constant_integer(value) == 0;
}

/// The number of iterations of `range(start, stop, step)`, capped at the greatest int64.
std::int64_t range_length(std::int64_t start, std::int64_t stop, std::int64_t step);
/// The number of iterations of a `for` loop whose bounds are constants.
std::optional<std::int64_t> constant_trip_count(const Op& loop);

}  // namespace lanewise::ir
