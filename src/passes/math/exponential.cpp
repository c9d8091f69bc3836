#include "passes/math/exponential.h"

#include <cmath>
#include <numbers>

#include "passes/math/coefficients.h"
#include "passes/math/float_parts.h"

namespace lanewise::passes::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// As far out as `scale` reaches. That is well past the subnormals, which some processors are slow
/// to produce, so exp(-inf) goes straight to zero.
double exp_limit(Expr x) {
  return x.pick(170, 1400);
}

/// e^x / 2 for x >= 0, which is still finite a little after e^x has overflowed.
Expr half_exp(Expr x) {
  const Expr bounded = at_most(x, exp_limit(x));
  const Whole exponent = Whole::exponent(bounded, log2e);
  const Expr rest = subtract_multiple(bounded, exponent.value(), kLn2.of(x));
  return scale(polynomial(rest, kPreciseExp) * 0.5, exponent);
}

}  // namespace

Expr exp(Expr x) {
  const Expr bounded = clamp(x, -exp_limit(x), exp_limit(x));
  const Whole exponent = Whole::exponent(bounded, log2e);
  const Expr rest = subtract_multiple(bounded, exponent.value(), kLn2.of(x));
  return scale(polynomial(rest, kExp), exponent);
}

Expr exp2(Expr x) {
  const double limit = exp_limit(x) * log2e;
  const Expr bounded = clamp(x, -limit, limit);
  const Whole exponent = Whole::exponent(bounded);
  return scale(polynomial(bounded - exponent.value(), kExp2), exponent);
}

Expr precise_exp(const Pair& x) {
  const double limit = exp_limit(x.high);
  const Expr bounded = clamp(x.high, -limit, limit);
  const Expr low = select(abs(x.high) < limit, x.low, 0);
  const Whole exponent = Whole::exponent(bounded, log2e);
  const std::span<const double> pieces = kLn2.of(bounded);
  const Pair rest = exact_sum(mul_add(exponent.value(), -pieces[0], bounded),
                              mul_add(exponent.value(), -pieces[1], low));
  const Pair linear = exact_ordered_sum(bounded.constant(1), rest.high);
  const Expr small = mul_add(rest.low, linear.high, linear.low);
  const Expr curve = mul_add(rest.high * rest.high, polynomial(rest.high, kPreciseExp, 2), small);
  return scale(linear.high + curve, exponent);
}

Expr sigmoid(Expr x) {
  // Both sides of 1 / (1 + e^-x) are scaled down, so that e^-x stays finite for as long as the
  // quotient is a subnormal.
  const int shift = x.pick(-64, -256);
  const double one = std::ldexp(1.0, shift);
  const Expr power = -clamp(x, x.pick(-130, -800), x.pick(20, 40));
  const Whole exponent = Whole::nearest(power, log2e, exponent_bias(x) + shift);
  const Expr rest = subtract_multiple(power, exponent.value(), kLn2.of(x));
  return one / mul_add(polynomial(rest, kExp), exponent.power_of_two(shift), one);
}

Expr sinh(Expr x) {
  const Expr size = abs(x);
  const Expr half = half_exp(size);
  const Expr square = x * x;
  const Expr near_zero = mul_add(size * square, polynomial(square, kSinh, 1), size);
  return copysign(select(size < 1, near_zero, half - 0.25 / half), x);
}

Expr cosh(Expr x) {
  const Expr half = half_exp(abs(x));
  return half + 0.25 / half;
}

Expr tanh(Expr x) {
  // With |x| = rest - n ln(2) / 2 and d = rest coth(rest) - rest, e^2|x| is (d + 2 rest) / (2^n d).
  // Its division merges with that of (e^2|x| - 1) / (e^2|x| + 1), and nothing cancels near zero.
  const Expr size = at_most(abs(x), x.pick(10, 20));
  const Whole n = Whole::nearest(size, -2 * log2e, exponent_bias(x));
  const Expr rest = mul_add(n.value(), ln2 / 2, size);
  const Expr d = mul_add(mul_add(polynomial(rest * rest, kCoth, 1), rest, -1), rest, 1);
  const Expr power = n.power_of_two();
  const Expr numerator = mul_add(mul_add(power, -0.5, 0.5), d, rest);
  return copysign(numerator / mul_add(power, d, numerator), x);
}

}  // namespace lanewise::passes::math
