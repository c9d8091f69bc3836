#include "passes/cpu/legalizer/conversions.h"

#include <cmath>

#include "ir/constant.h"
#include "passes/cpu/legalizer/narrow_floats.h"

namespace lanewise::passes::cpu::legalizer {
namespace {

using namespace ir;
using enum Opcode;
using enum Scalar;

/// SSE and AVX2 convert 64-bit integers one at a time.
bool lacks_wide_conversions(const Target& target) {
  return target.is_x86() && target.vector_bytes < 64;
}

Value* in_range(Builder& build, Value* value, Scalar to) {
  return build.make(CastInRange, value->type.with(to), {value});
}

Value* zero_if_nan(Builder& build, Value* tested, Value* value) {
  return build.select(build.equal(tested, tested), value, build.zero(value->type));
}

/// `value` or `bound`, in the form of x86's `max` and `min`. A NaN becomes the bound.
Value* at_least(Builder& build, Value* value, double bound) {
  Value* low = build.floating(value->type, bound);
  return build.select(build.less(low, value), value, low);
}

Value* at_most(Builder& build, Value* value, double bound) {
  Value* high = build.floating(value->type, bound);
  return build.select(build.less(value, high), value, high);
}

/// For an integer type whose limits the float holds exactly, and that i32 holds too.
Value* saturate_by_clamping(Builder& build, Value* value, Scalar to) {
  const auto least = static_cast<std::int64_t>(least_bits(to));
  if (is_signed(to)) value = zero_if_nan(build, value, value);
  value = at_least(build, value, static_cast<double>(least));
  value = at_most(build, value, static_cast<double>(greatest_bits(to)));
  return build.cast(in_range(build, value, Int32), to);
}

Value* saturate_by_selecting(Builder& build, Value* value, Scalar to) {
  const Type type = value->type.with(to);
  const double top_bit = std::ldexp(1.0, bit_size(to) - 1);
  Value* whole = nullptr;
  if (is_signed(to)) {
    whole = in_range(build, at_least(build, zero_if_nan(build, value, value), -top_bit), to);
  } else {
    // Only signed conversions exist, so the top bit goes around them.
    Value* top = build.floating(value->type, top_bit);
    Value* has_top = build.less_equal(top, value);
    Value* rest = build.select(has_top, build.sub(value, top), at_least(build, value, 0));
    Value* low = build.cast(in_range(build, rest, integer_of_size(byte_size(to), true)), to);
    Value* top_mask = build.function.constant(type, std::uint64_t{1} << (bit_size(to) - 1));
    whole = build.select(has_top, build.bit_or(low, top_mask), low);
  }
  Value* limit = build.floating(value->type, is_signed(to) ? top_bit : 2 * top_bit);
  return build.select(build.less_equal(limit, value),
                      build.function.constant(type, greatest_bits(to)), whole);
}

Value* float_to_integer(Builder& build, const Target& target, Value* value, Scalar to) {
  // AArch64's conversions saturate as ours do.
  if (target.architecture == "aarch64") return build.cast(value, to);
  if (byte_size(to) < 4 || (to == Int32 && value->type.scalar == Float64)) {
    return saturate_by_clamping(build, value, to);
  }
  if (to != Int64 || !value->type.is_vector() || !lacks_wide_conversions(target)) {
    return saturate_by_selecting(build, value, to);
  }
  Value* small = build.less(build.apply(Abs, {value}), build.floating(value->type, 0x1p31 - 128));
  return build.branch(
      build.all(small), [&] { return Values{build.cast(in_range(build, value, Int32), to)}; },
      [&] { return Values{saturate_by_selecting(build, value, to)}; })[0];
}

/// Folds the bits that a double would lose into one that it keeps, far below a half's precision.
Value* fold_low_bits(Builder& build, Value* value) {
  const Type type = value->type;
  Value* low = build.integer(type, 0xfff);
  Value* folded =
      build.bit_or(build.bit_and(value, build.bit_not(low)), build.integer(type, 0x800));
  Value* magnitude = build.bitcast(build.apply(Abs, {value}), UInt64);
  Value* large = build.less(build.integer(magnitude->type, std::int64_t{1} << 53), magnitude);
  Value* inexact = build.not_equal(build.bit_and(value, low), build.zero(type));
  return build.select(build.bit_and(large, inexact), folded, value);
}

/// An f32 that rounds to the same narrow float as `value` does.
Value* toward_narrow(Builder& build, Value* value, Scalar to) {
  const Scalar from = value->type.scalar;
  if (is_float(from)) return from == Float64 ? round_to_odd(build, value) : value;
  // An integer that f32 does not hold is far beyond the greatest f16.
  if (byte_size(from) <= 2 || to != BFloat16) return build.cast(value, Float32);
  if (byte_size(from) == 8) value = fold_low_bits(build, value);
  return round_to_odd(build, build.cast(value, Float64));
}

}  // namespace

Value* before_widening(Value* value) {
  const Op* cast = made_by(value, Cast);
  if (cast == nullptr || !is_integer(value->type.scalar)) return value;
  const Scalar from = cast->operands[0]->type.scalar;
  const Scalar to = value->type.scalar;
  const bool exact =
      is_integer(from) && byte_size(from) < byte_size(to) && (is_signed(to) || is_unsigned(from));
  return exact ? cast->operands[0] : value;
}

Value* legal_cast(Builder& build, const Target& target, Value* value, Scalar to) {
  if (value->is_constant || value->type.scalar == to) return build.cast(value, to);
  if (is_narrow_float(value->type.scalar)) value = widen_float(build, target, value);
  if (is_float(to)) value = before_widening(value);
  if (is_narrow_float(to)) return narrow_float(build, target, toward_narrow(build, value, to), to);
  if (is_float(value->type.scalar) && is_integer(to)) {
    return float_to_integer(build, target, value, to);
  }
  return build.cast(value, to);
}

}  // namespace lanewise::passes::cpu::legalizer
