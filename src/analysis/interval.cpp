#include "analysis/interval.h"

#include <array>
#include <bit>

#include "ir/constant.h"

namespace lanewise::analysis {
namespace {

using namespace ir;
using enum Opcode;
using Int = std::int64_t;

/// For an op that is monotonic in each operand. `apply` says whether it overflowed.
template <typename Apply>
Interval over_corners(Interval a, Interval b, const Apply& apply) {
  Interval result = Interval::nothing();
  for (const Int left : {a.low, a.high}) {
    for (const Int right : {b.low, b.high}) {
      Int corner = 0;
      if (apply(left, right, &corner)) return {};
      result = result.hull(Interval::exactly(corner));
    }
  }
  return result;
}

Interval by_folding(Opcode opcode, Interval a, Interval b) {
  return over_corners(a, b, [&](Int left, Int right, Int* result) {
    const std::array bits{static_cast<std::uint64_t>(left), static_cast<std::uint64_t>(right)};
    *result = static_cast<Int>(evaluate(opcode, Scalar::Int64, Scalar::Int64, bits));
    return false;
  });
}

Interval remainder(Opcode opcode, Interval a, Interval b) {
  if (b.low < 0) return {};
  if (a.low >= 0 && a.high < b.low) return a;
  const Int most = std::max<Int>(b.high - 1, 0);
  if (a.low >= 0) return {0, std::min(a.high, most)};
  return {opcode == Mod ? 0 : -most, most};
}

Interval bitwise(Opcode opcode, Interval a, Interval b) {
  if (opcode == And) {
    if (a.low >= 0) return {0, b.low >= 0 ? std::min(a.high, b.high) : a.high};
    if (b.low >= 0) return {0, b.high};
  }
  if (a.low < 0 || b.low < 0) return {};
  const int bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(a.high | b.high)));
  return {0, static_cast<Int>((std::uint64_t{1} << bits) - 1)};
}

Interval unwrapped(Opcode opcode, Interval a, Interval b) {
  switch (opcode) {
    case Add:
      return over_corners(a, b,
                          [](Int x, Int y, Int* sum) { return __builtin_add_overflow(x, y, sum); });
    case Sub:
      return over_corners(
          a, b, [](Int x, Int y, Int* rest) { return __builtin_sub_overflow(x, y, rest); });
    case Mul:
      return over_corners(a, b,
                          [](Int x, Int y, Int* all) { return __builtin_mul_overflow(x, y, all); });
    case Neg: return unwrapped(Sub, Interval::exactly(0), a);
    case Abs: {
      const Interval negated = unwrapped(Neg, a, a);
      return a.is_modest() ? a.hull(negated).meet(Interval::from(0)) : Interval{};
    }
    case Shl:
      if (!b.within({0, 62})) return {};
      return unwrapped(Mul, a, {Int{1} << b.low, Int{1} << b.high});
    case Shr: return b.low >= 0 ? by_folding(Shr, a, b) : a.hull({-1, 0});
    case FloorDiv:
    case TruncDiv:
      if (b.low < 0) return {};
      return b.low > 0 ? by_folding(opcode, a, b) : a.hull(Interval::exactly(0));
    case Mod:
    case TruncRem: return remainder(opcode, a, b);
    case Min:
    case Max: return by_folding(opcode, a, b);
    case And:
    case Or:
    case Xor: return bitwise(opcode, a, b);
    case Cast: return a;
    default: return {};
  }
}

}  // namespace

Interval Interval::of(Scalar scalar) {
  if (is_float(scalar) || byte_size(scalar) == 8) return {};
  return {static_cast<Int>(least_bits(scalar)), static_cast<Int>(greatest_bits(scalar))};
}

Interval result_interval(Opcode opcode, Scalar scalar, Interval a, Interval b) {
  if (a.is_empty() || b.is_empty()) return Interval::nothing();
  const bool ignores_sign =
      opcode == Add || opcode == Sub || opcode == Mul || opcode == And || opcode == Cast;
  if (scalar == Scalar::UInt64 && !ignores_sign && (a.low < 0 || b.low < 0)) return {};
  const Interval result = unwrapped(opcode, a, b);
  return result.within(Interval::of(scalar)) ? result : Interval::of(scalar);
}

Interval index_interval(Interval start, Interval stop, Interval step) {
  if (start.is_empty() || stop.is_empty() || step.is_empty()) return Interval::nothing();
  Interval index = Interval::nothing();
  if (step.high > 0 && start.low < stop.high) index = {start.low, stop.high - 1};
  if (step.low < 0 && start.high > stop.low) index = index.hull({stop.low + 1, start.high});
  if (step.low > 0 && step.is_exact() && index.is_modest() && !index.is_empty() &&
      start.is_modest() && start.high - start.low < step.low) {
    // Every start lies within one step, so the last round begins at a known multiple of it.
    const Int last_round = (index.high - start.low) / step.low * step.low;
    index.high = std::min(index.high, start.high + last_round);
  }
  return index;
}

}  // namespace lanewise::analysis
