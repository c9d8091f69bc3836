#include "front/comparison.h"

#include <array>
#include <cmath>

#include "front/marks.h"
#include "front/types.h"
#include "ir/constant.h"

namespace lanewise::front {

using namespace ir;

namespace {

using enum Opcode;

/// A comparison between an integer and a value whose type may not hold it.
struct Mixed {
  Builder& build;
  Opcode opcode;
  Value* integer;
  Value* other;
  bool integer_is_left;
  Type common;

  Value* in_order(Value* for_integer, Value* for_other) const {
    return integer_is_left ? compare(build, opcode, for_integer, for_other)
                           : compare(build, opcode, for_other, for_integer);
  }
  /// The result where the integer is known to be the lesser.
  Value* when_integer_is_less() const {
    return build.boolean(opcode == Ne || (opcode != Eq && integer_is_left), common.lanes);
  }
  Value* promoted() const {
    return in_order(convert(build, integer, common), convert(build, other, common));
  }
};

Value* compare_with_unsigned(const Mixed& mixed) {
  Builder& build = mixed.build;
  if (is_constant_within(mixed.integer, mixed.common.scalar)) return mixed.promoted();
  if (mixed.common.scalar == Scalar::UInt32) {
    return mixed.in_order(mixed.integer, build.cast(mixed.other, Scalar::Int64));
  }
  Value* negative = build.less(mixed.integer, build.zero(mixed.integer->type));
  return build.select(negative, mixed.when_integer_is_less(), mixed.promoted());
}

/// `i < 2.5` is `i < 3`, which needs no float at all.
Value* compare_with_float_constant(const Mixed& mixed, double bound) {
  Builder& build = mixed.build;
  if ((mixed.opcode == Eq || mixed.opcode == Ne) && bound != std::floor(bound)) {
    return build.boolean(mixed.opcode == Ne, mixed.common.lanes);
  }
  const bool rounds_up = (mixed.opcode == Lt) == mixed.integer_is_left;
  const auto whole = static_cast<std::int64_t>(rounds_up ? std::ceil(bound) : std::floor(bound));
  return mixed.in_order(mixed.integer, build.integer(kInt.with_lanes(mixed.common.lanes), whole));
}

Value* compare_with_float(const Mixed& mixed) {
  Builder& build = mixed.build;
  constexpr std::uint64_t kExactInFloat32 = std::uint64_t{1} << 24;
  const Scalar integer_type = mixed.integer->type.scalar;
  if (mixed.integer->is_constant) {
    const std::uint64_t bits = mixed.integer->bits;
    const bool is_small_negative = is_signed(integer_type) && 0 - bits <= kExactInFloat32;
    if (bits <= kExactInFloat32 || is_small_negative) return mixed.promoted();
  }
  if (has_more_digits(mixed.other)) {
    return mixed.in_order(mixed.integer, in_double(build, mixed.other));
  }
  if (const auto bound = constant_float(mixed.other); bound && std::abs(*bound) < 0x1p63) {
    return compare_with_float_constant(mixed, *bound);
  }

  // Rounding keeps the order unless it makes the two equal. Then the float is a whole number, which
  // the integer's type holds unless it is one past the greatest.
  Value* other = convert(build, mixed.other, mixed.common);
  Value* rounded = convert(build, mixed.integer, mixed.common);
  const int value_bits = bit_size(integer_type) - (is_signed(integer_type) ? 1 : 0);
  Value* past_greatest = build.floating(mixed.common, std::ldexp(1.0, value_bits));
  Value* as_integers = mixed.in_order(mixed.integer, build.cast(other, integer_type));
  Value* on_tie =
      build.select(build.equal(other, past_greatest), mixed.when_integer_is_less(), as_integers);
  Value* as_floats = mixed.in_order(rounded, other);
  return build.select(build.equal(rounded, other), on_tie, as_floats);
}

/// Whether Float32 could change how `joined` compares with `other`, where both are Python's.
bool needs_all_digits(const Value* joined, const Value* other) {
  if (!is_float(joined->type.scalar) || !may_be_pythons(other)) return false;
  const bool is_small = std::abs(constant_float(other).value_or(0x1p24)) < 0x1p24;
  const bool may_be_long = is_float(other->type.scalar) && !is_small;
  return (marked_facts(joined) & (kUnfitForSingle | (may_be_long ? kRunTimeInt : 0))) != 0;
}

Value* compare_all_digits(Builder& build, Opcode opcode, const Values& operands, Type common) {
  Values exact = operands;
  // A weak float is still rounded to meet a Float32. Whatever else came through is no Float32.
  Value* is_single = build.boolean(false, common.lanes);
  for (std::size_t side = 0; side < 2; ++side) {
    if (!is_float(operands[side]->type.scalar)) continue;
    exact[side] = in_double(build, operands[side]);
    if (operands[side]->type.scalar != Scalar::Float32 ||
        operands[1 - side]->type.scalar != Scalar::WeakFloat ||
        (marked_facts(operands[side]) & kComputed) != 0) {
      continue;
    }
    Value* rounded = build.cast(operands[side], Scalar::WeakFloat);
    is_single = build.splat(build.equal(rounded, exact[side]), common.lanes);
  }
  Value* as_doubles = compare(build, opcode, exact[0], exact[1]);
  if (is_false(is_single)) return as_doubles;
  Value* as_singles = build.apply(
      opcode, {convert(build, operands[0], common), convert(build, operands[1], common)});
  return build.select(is_single, as_singles, as_doubles);
}

}  // namespace

Value* compare(Builder& build, Opcode opcode, Value* left, Value* right) {
  Type common = common_type(build, std::array{left, right});
  if (may_have_wrapped(left) || may_have_wrapped(right)) {
    return on_each_path(build, {left, right}, [&](const Values& path) {
      return compare(build, opcode, path[0], path[1]);
    });
  }
  if (needs_all_digits(left, right) || needs_all_digits(right, left)) {
    return compare_all_digits(build, opcode, {left, right}, common);
  }
  for (const bool is_left : {true, false}) {
    const Mixed mixed{build,   opcode, is_left ? left : right, is_left ? right : left,
                      is_left, common};
    const Scalar scalar = mixed.integer->type.scalar;
    if (is_signed(scalar) && is_unsigned(common.scalar)) return compare_with_unsigned(mixed);
    if (is_integer(scalar) && is_float(common.scalar)) return compare_with_float(mixed);
  }
  if (common.scalar == Scalar::Bool && opcode != Eq && opcode != Ne) common.scalar = Scalar::Int64;
  return build.apply(opcode, {convert(build, left, common), convert(build, right, common)});
}

}  // namespace lanewise::front
