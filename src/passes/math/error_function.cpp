#include "passes/math/error_function.h"

#include "passes/math/coefficients.h"

namespace lanewise::passes::math {

Expr erf(Expr x) {
  const Expr size = at_most(abs(x), x.pick(4, 6));
  const Expr near_zero = mul_add(size, polynomial(size * size, kErfNear), size);
  // The fourth root of 1 - erf falls gently enough for a polynomial, which saves an exponential.
  const Expr fourth_root = polynomial(size - 1, kErfFar);
  const Expr root = fourth_root * fourth_root;
  return copysign(select(size < 1, near_zero, mul_add(-root, root, 1)), x);
}

}  // namespace lanewise::passes::math
