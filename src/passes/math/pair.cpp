#include "passes/math/pair.h"

#include "passes/math/float_parts.h"

namespace lanewise::passes::math {
namespace {

/// Two parts of at most half the digits each, so that any product of parts is exact.
Pair halves(Expr x) {
  const int dropped = x.pick(12, 27);
  const Expr high = clear_low_bits((x.bits() + (1 << (dropped - 1))).as_float(), dropped);
  return {high, x - high};
}

}  // namespace

Pair exact_sum(Expr a, Expr b) {
  const Expr sum = a + b;
  const Expr from_b = sum - a;
  const Expr lost_of_a = a - (sum - from_b);
  return {sum, lost_of_a + (b - from_b)};
}

Pair exact_ordered_sum(Expr larger, Expr smaller) {
  const Expr sum = larger + smaller;
  return {sum, smaller - (sum - larger)};
}

Pair exact_product(Expr a, Expr b) {
  const Expr product = a * b;
  if (a.target().has_fma) return {product, apply(ir::Opcode::Fma, {a, b, -product})};
  const Pair left = halves(a);
  const Pair right = halves(b);
  Expr error = left.high * right.high - product;
  error = error + left.high * right.low;
  error = error + left.low * right.high;
  return {product, error + left.low * right.low};
}

Pair multiply(const Pair& a, const Pair& b) {
  const Pair product = exact_product(a.high, b.high);
  return {product.high, mul_add(a.high, b.low, mul_add(a.low, b.high, product.low))};
}

Pair add_ordered(const Pair& larger, const Pair& smaller) {
  const Pair sum = exact_ordered_sum(larger.high, smaller.high);
  return {sum.high, sum.low + (larger.low + smaller.low)};
}

}  // namespace lanewise::passes::math
