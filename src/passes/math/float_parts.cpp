#include "passes/math/float_parts.h"

#include <cmath>

namespace lanewise::passes::math {
namespace {

double least_normal(Expr x) {
  return x.pick(0x1p-126, 0x1p-1022);
}

Expr signed_bits(Expr x) {
  return x.bitcast(x.pick(ir::Scalar::Int32, ir::Scalar::Int64));
}

}  // namespace

Expr is_finite(Expr x) {
  return abs(x) < kInfinity;
}

Expr is_positive_normal(Expr x) {
  // One more in the exponent carries infinities and NaNs into the sign, so one comparison serves.
  const Expr step = signed_bits(x.constant(least_normal(x)));
  return signed_bits(x) + step >= step + step;
}

Expr has_sign_bit(Expr x) {
  return signed_bits(x) < 0;
}

Expr clear_low_bits(Expr x, int count) {
  return (x.bits() & (~std::uint64_t{0} << count)).as_float();
}

Whole Whole::nearest(Expr x, double factor, int offset) {
  // Floats of this size are one apart, so the sum is rounded to a whole number in its low bits.
  const double shifter = std::ldexp(1.5, fraction_bits(x)) + offset;
  const Expr shifted = factor == 1 ? x + shifter : mul_add(x, factor, shifter);
  return {shifted - shifter, shifted.bits(), offset};
}

Whole Whole::exponent(Expr x, double factor) {
  return nearest(x, factor, 2 * exponent_bias(x));
}

Expr Whole::low_bits(int offset) const {
  return offset == offset_ ? bits_ : bits_ + (offset - offset_);
}

Expr Whole::power_of_two(int offset) const {
  return (low_bits(offset + exponent_bias(value_)) << fraction_bits(value_)).as_float();
}

Expr scale(Expr x, const Whole& exponent) {
  if (x.target().has_scale) return apply(ir::Opcode::Scale, {x, exponent.value()});
  // Two factors reach the subnormals and infinity, which one could not.
  const Expr both = exponent.low_bits(2 * exponent_bias(x));
  const Expr half = both >> 1;
  const Expr partly = x * (half << fraction_bits(x)).as_float();
  return partly * ((both - half) << fraction_bits(x)).as_float();
}

Parts split_normal(Expr x, double least) {
  const int width = fraction_bits(x);
  const Expr start = x.constant(least).bits();
  if (x.is_float32()) {
    const Expr distance = x.bits() - start;
    const Expr fraction = distance & ((1 << width) - 1);
    const Expr exponent = distance.bitcast(ir::Scalar::Int32) >> width;
    return {(fraction + start).as_float(), exponent.cast(ir::Scalar::Float32)};
  }
  // Before AVX-512, vectors of 64-bit integers have no signed shift and no conversion to float.
  const Expr distance = x.bits() + (x.constant(1).bits() - start);
  const Expr fraction = distance & ((std::uint64_t{1} << width) - 1);
  const Expr shifted = ((distance >> width) | x.constant(0x1p52).bits()).as_float();
  return {(fraction + start).as_float(), shifted - (0x1p52 + exponent_bias(x))};
}

Parts split(Expr x, double least) {
  const Expr is_subnormal = x < least_normal(x);
  const Parts parts = split_normal(select(is_subnormal, x * 0x1p64, x), least);
  return {parts.mantissa, select(is_subnormal, parts.exponent - 64, parts.exponent)};
}

}  // namespace lanewise::passes::math
