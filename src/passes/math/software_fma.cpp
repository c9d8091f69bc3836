#include "passes/math/software_fma.h"

#include "passes/math/float_parts.h"
#include "passes/math/pair.h"

namespace lanewise::passes::math {
namespace {

using ir::Scalar;

/// a + b in Float64, and if that is inexact, the neighbour whose last bit is set. The bit stands
/// for all that was lost, so rounding again to fewer digits gives what one rounding would.
Expr sum_rounded_to_odd(Expr a, Expr b) {
  const Pair sum = exact_sum(a, b);
  const Expr overshoots = (sum.high.bits() ^ sum.low.bits()) >> 63;
  const Expr odd = ((sum.high.bits() - overshoots) | 1).as_float();
  return select(abs(sum.low) > 0, odd, sum.high);
}

Expr fma_of_float32(Expr a, Expr b, Expr c) {
  const Expr product = a.cast(Scalar::Float64) * b.cast(Scalar::Float64);
  return sum_rounded_to_odd(product, c.cast(Scalar::Float64)).cast(Scalar::Float32);
}

/// The rounded result, and a low part with the sign of its error. Nothing may overflow or
/// underflow.
Pair fma_in_range(Expr a, Expr b, Expr c) {
  const Pair product = exact_product(a, b);
  const Pair sum = exact_sum(c, product.high);
  return exact_sum(sum.high, sum_rounded_to_odd(sum.low, product.low));
}

/// x * 2^exponent. A subnormal result is rounded a second time, which errs only if the first
/// rounding made a tie, and then the low part tells which way to go.
Expr scale_pair(const Pair& x, Expr exponent) {
  const Expr bounded = clamp(exponent, -1300, 1300);
  const Expr result = scale(x.high, Whole::exponent(bounded));
  const Expr lost = x.high - scale(result, Whole::exponent(-bounded));
  const Expr half_step = Whole::nearest(at_least(-1075 - bounded, -1000)).power_of_two();
  const Expr went_wrong = equal(copysign(half_step, x.low), lost) & not_equal(x.low, 0);
  return select(went_wrong, copysign(result + copysign(0x1p-1074, lost), x.high), result);
}

Expr fma_of_float64(Expr a, Expr b, Expr c) {
  const Parts left = split(abs(a));
  const Parts right = split(abs(b));
  const Parts addend = split(abs(c));
  const Expr exponent = left.exponent + right.exponent;
  // An addend far below the product only breaks ties, and one far above it is the result.
  const Expr lead = addend.exponent - exponent;
  const Expr aligned = addend.mantissa * Whole::nearest(clamp(lead, -200, 200)).power_of_two();
  const Expr has_addend = not_equal(c, 0);
  const Pair sum = fma_in_range(copysign(left.mantissa, a), copysign(right.mantissa, b),
                                select(has_addend, copysign(aligned, c), c));
  const Expr is_addend = (has_addend & (lead > 100)) | ~is_finite(c);
  const Expr needs_rounding = is_finite(a) & is_finite(b) & not_equal(a, 0) & not_equal(b, 0);
  return select(needs_rounding, select(is_addend, c, scale_pair(sum, exponent)), a * b + c);
}

}  // namespace

Expr software_fma(Expr a, Expr b, Expr c) {
  return a.is_float32() ? fma_of_float32(a, b, c) : fma_of_float64(a, b, c);
}

}  // namespace lanewise::passes::math
