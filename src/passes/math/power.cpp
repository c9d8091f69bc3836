#include "passes/math/power.h"

#include <optional>

#include "ir/constant.h"
#include "passes/math/exponential.h"
#include "passes/math/float_parts.h"
#include "passes/math/logarithm.h"

namespace lanewise::passes::math {
namespace {

Expr one_like(Expr x) {
  return x.wrap(x.build().integer(x.type(), 1));
}

Expr multiply_out(Expr base, std::int64_t exponent) {
  if (exponent == 0) return one_like(base);
  if (exponent == 1) return base;
  const Expr root = multiply_out(base, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * base;
}

Expr integer_power(Expr base, Expr exponent) {
  const std::optional<std::int64_t> known = ir::constant_integer(exponent.value());
  if (known && *known >= 0) return multiply_out(base, *known);
  Expr start = one_like(base);
  if (ir::is_signed(base.type().scalar)) {
    // Only 1 and -1 have whole reciprocals, and for them the exponent's parity is all that counts.
    const Expr is_negative = exponent < 0;
    start = select(is_negative & not_equal(abs(base), 1), 0, start);
    exponent = select(is_negative, exponent & 1, exponent);
  }
  const auto has_bits_left = [](const Exprs& state) { return not_equal(state[2], 0); };
  const auto take_bit = [](const Exprs& state) {
    const Expr product = state[0];
    const Expr factor = state[1];
    const Expr bits = state[2];
    return Exprs{select(equal(bits & 1, 0), product, product * factor), factor * factor, bits >> 1};
  };
  return repeat_while_any({start, base, exponent.bits()}, has_bits_left, take_bit)[0];
}

/// For the constant exponents that a few correctly rounded ops serve within the error bound.
std::optional<Expr> simple_power(Expr base, double exponent) {
  if (exponent == -1) return 1 / base;
  if (exponent == 0.5) return select(equal(base, -kInfinity), kInfinity, abs(sqrt(base)));
  for (int whole = 0; whole <= 4; ++whole) {
    if (exponent == whole) return multiply_out(base, whole);
  }
  return std::nullopt;
}

/// The exponent magnifies the error of the logarithm, so that needs a dozen more bits.
Expr positive_power(Expr base, Expr exponent, bool in_pairs) {
  if (!in_pairs) {
    const Expr octaves = exponent.cast(ir::Scalar::Float64) * log2(base.cast(ir::Scalar::Float64));
    return exp2(octaves).cast(ir::Scalar::Float32);
  }
  const Pair logarithm = precise_log(base);
  const Pair product = exact_product(exponent, logarithm.high);
  return precise_exp({product.high, mul_add(exponent, logarithm.low, product.low)});
}

Expr float_power(Expr base, Expr exponent, bool in_pairs) {
  if (const std::optional<double> known = ir::constant_float(exponent.value())) {
    if (const std::optional<Expr> power = simple_power(base, *known)) return *power;
  }
  const Expr size = abs(base);
  const Expr is_whole = equal(trunc(exponent), exponent);
  const Expr half = exponent * 0.5;
  const Expr is_odd = is_whole & not_equal(trunc(half), half);
  const Expr is_one = equal(exponent, 0) | equal(base, 1) | (equal(size, 1) & is_whole);
  const Expr magnitude = select(is_one, 1, positive_power(size, exponent, in_pairs));
  const Expr is_complex = (base < 0) & (base > -kInfinity) & ~is_whole;
  return select(is_complex, kNan, select(is_odd, copysign(magnitude, base), magnitude));
}

}  // namespace

Expr pow(Expr base, Expr exponent) {
  return ir::is_float(base.type().scalar) ? float_power(base, exponent, !base.is_float32())
                                          : integer_power(base, exponent);
}

Expr pow_in_pairs(Expr base, Expr exponent) {
  return float_power(base, exponent, true);
}

Expr rsqrt(Expr x) {
  if (!x.is_float32() || !x.target().has_estimate) return 1 / sqrt(x);
  // One step of Newton's doubles the estimate's bits. For 0 and infinity the step is NaN, and the
  // estimate is right.
  const Expr estimate = apply(ir::Opcode::RsqrtEstimate, {x});
  const Expr error = mul_add(-(x * estimate), estimate, 1);
  return select(equal(error, error), mul_add(estimate * 0.5, error, estimate), estimate);
}

}  // namespace lanewise::passes::math
