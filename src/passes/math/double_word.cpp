#include "passes/math/double_word.h"

#include <numbers>

#include "passes/math/float_parts.h"

namespace lanewise::passes::math {
namespace {

using ir::Opcode;
using ir::Scalar;

Pair alone(Expr x) {
  return {x, x.constant(0)};
}

Pair literal(const Pair& like, double value) {
  const auto high = static_cast<float>(value);
  return {like.high.constant(high), like.high.constant(value - high)};
}

Pair choose(Expr condition, const Pair& a, const Pair& b) {
  return {select(condition, a.high, b.high), select(condition, a.low, b.low)};
}

/// `rough` is the result on the high parts, which gets zeros, infinities and NaNs right.
Pair refined(Expr rough, const Pair& parts) {
  const Pair sum = exact_ordered_sum(parts.high, parts.low);
  const Expr is_zero = equal(sum.high, 0) & equal(rough, 0);
  return choose(is_finite(sum.high) & ~is_zero, sum, alone(rough));
}

Pair negated(const Pair& x) {
  return {-x.high, -x.low};
}

Pair plus(const Pair& a, const Pair& b) {
  const Pair highs = exact_sum(a.high, b.high);
  const Pair lows = exact_sum(a.low, b.low);
  const Pair sum = exact_sum(highs.high, highs.low + lows.high);
  return refined(highs.high, {sum.high, sum.low + lows.low});
}

Pair minus(const Pair& a, const Pair& b) {
  return plus(a, negated(b));
}

Pair times(const Pair& a, const Pair& b) {
  const Pair product = multiply(a, b);
  return refined(product.high, product);
}

Pair over(const Pair& a, const Pair& b) {
  const Expr quotient = a.high / b.high;
  return refined(quotient, {quotient, minus(a, times(b, alone(quotient))).high / b.high});
}

Pair root_of(const Pair& x) {
  const Expr root = sqrt(x.high);
  return refined(root, {root, minus(x, exact_product(root, root)).high / (2 * root)});
}

Pair floor_of(const Pair& x) {
  const Expr high = floor(x.high);
  return refined(high, {high, select(equal(high, x.high), floor(x.low), 0)});
}

Pair magnitude_of(const Pair& x) {
  return choose(has_sign_bit(x.high), negated(x), x);
}

Pair with_sign_of(const Pair& x, Expr sign) {
  const Pair size = magnitude_of(x);
  return choose(has_sign_bit(sign), negated(size), size);
}

Pair truncated(const Pair& x) {
  return with_sign_of(floor_of(magnitude_of(x)), x.high);
}

/// The floor of the quotient, mended where the quotient was rounded up to a whole number.
Pair floor_of_quotient(const Pair& a, const Pair& b) {
  const Pair whole = floor_of(over(a, b));
  const Expr is_past = minus(a, times(whole, b)).high * copysign(1.0, b.high) < 0;
  return choose(is_past, minus(whole, literal(a, 1)), whole);
}

Pair remainder_of(const Pair& a, const Pair& b) {
  const Pair rest = minus(a, times(floor_of_quotient(a, b), b));
  return choose(is_finite(b.high), rest, alone(apply(Opcode::Mod, {a.high, b.high})));
}

Pair exp_of(const Pair& x) {
  constexpr int kLastTerm = 12;  // The next is below 2^-52, since |rest| is at most ln(2) / 2.
  const Expr doublings = round(x.high * std::numbers::log2e);
  const Pair rest = minus(x, times(alone(doublings), literal(x, std::numbers::ln2)));
  Pair sum = literal(x, 1);
  for (int term = kLastTerm; term > 0; --term) {
    sum = add_ordered(literal(x, 1), multiply(multiply(rest, literal(x, 1.0 / term)), sum));
  }
  const Expr scale = apply(Opcode::Exp2, {doublings});
  const Expr rough = apply(Opcode::Exp, {x.high});
  return choose(abs(x.high) < 80, refined(rough, {sum.high * scale, sum.low * scale}),
                alone(rough));
}

/// One step of Newton's method doubles the digits of Float32's own logarithm.
Pair log_of(const Pair& x) {
  const Expr rough = apply(Opcode::Log, {x.high});
  const Expr excess = minus(times(x, exp_of(alone(-rough))), literal(x, 1)).high;
  const Pair sum = plus(alone(rough), {excess, -0.5 * excess * excess});
  return choose(abs(rough) < 60, sum, alone(rough));
}

Pair power_of(const Pair& base, const Pair& exponent) {
  const Expr rough = apply(Opcode::Pow, {base.high, exponent.high});
  const Pair size = exp_of(times(exponent, log_of(magnitude_of(base))));
  // A whole power of a whole number must stay whole, since it may become an index.
  const Expr are_whole = compare_pairs(Opcode::Eq, floor_of(base), base) &
                         compare_pairs(Opcode::Eq, floor_of(exponent), exponent) &
                         (exponent.high > 0);
  const Pair result = choose(are_whole, floor_of(plus(size, literal(base, 0.5))), size);
  const Expr is_ordinary = is_finite(rough) & is_finite(size.high) & not_equal(rough, 0);
  return choose(is_ordinary, with_sign_of(result, rough), alone(rough));
}

/// Only to Float32's precision, but of the whole angle.
Pair sine_or_cosine(Opcode opcode, const Pair& x) {
  const Expr own = apply(opcode, {x.high});
  const Expr slope =
      opcode == Opcode::Sin ? apply(Opcode::Cos, {x.high}) : -apply(Opcode::Sin, {x.high});
  return alone(own * apply(Opcode::Cos, {x.low}) + slope * apply(Opcode::Sin, {x.low}));
}

}  // namespace

Pair pair_from_double_bits(Expr bits) {
  constexpr std::uint64_t kImplicitOne = std::uint64_t{1} << 52;
  const Expr field = ((bits >> 52) & 0x7ff).cast(Scalar::Int32);
  const Expr fraction = bits & (kImplicitOne - 1);
  const Pair digits = pair_from_integer((fraction | kImplicitOne).cast(Scalar::Int64));
  // Two factors reach every Float32, and a zero or an infinity beyond.
  const Expr exponent = apply(Opcode::Min, {apply(Opcode::Max, {field - 1075, -250}), 250});
  const Expr half = exponent >> 1;
  const auto scaled = [&](Expr x) {
    return x * ((half + 127) << 23).as_float() * ((exponent - half + 127) << 23).as_float();
  };
  const Expr high = select(equal(field, 0x7ff) & not_equal(fraction, 0), kNan, scaled(digits.high));
  const Pair size{high, select(is_finite(high), scaled(digits.low), 0)};
  return choose(equal(bits >> 63, 0), size, negated(size));
}

Pair pair_from_integer(Expr integer) {
  const Expr high = integer.cast(Scalar::Float32);
  const Expr wide = integer.type().scalar == Scalar::UInt64 ? integer : integer.cast(Scalar::Int64);
  const Expr rest = wide - high.cast(wide.type().scalar);
  return {high, rest.cast(Scalar::Int64).cast(Scalar::Float32)};
}

Expr pair_to_integer(const Pair& x, Scalar type) {
  const Pair whole = truncated(x);
  const Expr sum = whole.high.cast(Scalar::Int64) + whole.low.cast(Scalar::Int64);
  const auto end = [&](double sign) { return x.high.constant(sign * kInfinity).cast(type); };
  Expr exact = apply(Opcode::Max, {sum, end(-1).cast(Scalar::Int64)});
  if (type != Scalar::UInt64) exact = apply(Opcode::Min, {exact, end(1).cast(Scalar::Int64)});
  return select(abs(x.high) < 0x1p63, exact.cast(type), x.high.cast(type));
}

Expr compare_pairs(Opcode opcode, const Pair& a, const Pair& b) {
  return select(equal(a.high, b.high), apply(opcode, {a.low, b.low}),
                apply(opcode, {a.high, b.high}));
}

std::optional<Pair> apply_to_pairs(Opcode opcode, const std::vector<Pair>& operands) {
  const Pair& a = operands.front();
  const Pair& b = operands.size() > 1 ? operands[1] : a;
  switch (opcode) {
    case Opcode::Add: return plus(a, b);
    case Opcode::Sub: return minus(a, b);
    case Opcode::Mul: return times(a, b);
    case Opcode::Div: return over(a, b);
    case Opcode::Fma:
    case Opcode::MulAdd: return plus(times(a, b), operands[2]);
    case Opcode::FloorDiv: return floor_of_quotient(a, b);
    case Opcode::Mod: return remainder_of(a, b);
    case Opcode::Fmod: return with_sign_of(remainder_of(magnitude_of(a), magnitude_of(b)), a.high);
    case Opcode::Neg: return negated(a);
    case Opcode::Abs: return magnitude_of(a);
    case Opcode::CopySign: return with_sign_of(a, b.high);
    case Opcode::Min:
    case Opcode::Max: {
      const Expr high = apply(opcode, {a.high, b.high});
      const Expr low = select(equal(high, a.high), a.low, b.low);
      return Pair{high, select(equal(a.high, b.high), apply(opcode, {a.low, b.low}), low)};
    }
    case Opcode::Floor: return floor_of(a);
    case Opcode::Ceil: return negated(floor_of(negated(a)));
    case Opcode::Trunc: return truncated(a);
    case Opcode::Round: {
      const Expr whole = round(a.high);
      const Expr rest = a.high - whole;
      const Expr breaks_tie = equal(abs(rest), 0.5) & (rest * a.low > 0);
      return refined(whole, {whole, select(breaks_tie, 2 * rest, round(a.low))});
    }
    case Opcode::Sqrt: return root_of(a);
    case Opcode::Rsqrt: return over(literal(a, 1), root_of(a));
    case Opcode::Exp: return exp_of(a);
    case Opcode::Exp2: return power_of(literal(a, 2), a);
    case Opcode::Log: return log_of(a);
    case Opcode::Log2:
    case Opcode::Log10: {
      const double factor = opcode == Opcode::Log2 ? std::numbers::log2e : std::numbers::log10e;
      const Pair logarithm = times(log_of(a), literal(a, factor));
      // A power of the base gives a whole number.
      const Pair whole = alone(round(logarithm.high));
      return choose(abs(minus(logarithm, whole).high) < abs(whole.high) * 0x1p-44, whole,
                    logarithm);
    }
    case Opcode::Pow: return power_of(a, b);
    case Opcode::Sin:
    case Opcode::Cos: return sine_or_cosine(opcode, a);
    default: return std::nullopt;
  }
}

}  // namespace lanewise::passes::math
