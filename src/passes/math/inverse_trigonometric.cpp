#include "passes/math/inverse_trigonometric.h"

#include <numbers>

#include "passes/math/coefficients.h"
#include "passes/math/float_parts.h"

namespace lanewise::passes::math {
namespace {

using std::numbers::pi;

/// asin |x| where `is_small`, and elsewhere half of acos |x|, which is asin sqrt((1 - |x|) / 2).
struct FoldedArc {
  Expr is_small;
  Expr angle;
};

FoldedArc folded_arc(Expr x) {
  const Expr size = abs(x);
  const Expr is_small = size <= 0.5;
  const Expr square = select(is_small, x * x, mul_add(size, -0.5, 0.5));
  const Expr sine = select(is_small, size, sqrt(square));
  return {is_small, mul_add(sine * square, polynomial(square, kAsin, 1), sine)};
}

/// The angle whose tangent is `ratio`, from 0 to 1, or whose cotangent is where `is_steep`.
Expr first_quadrant_angle(Expr ratio, Expr is_steep) {
  const Expr square = ratio * ratio;
  const Expr angle = mul_add(ratio * square, polynomial(square, kAtan, 1), ratio);
  return select(is_steep, pi / 2 - angle, angle);
}

}  // namespace

Expr asin(Expr x) {
  const FoldedArc arc = folded_arc(x);
  return copysign(select(arc.is_small, arc.angle, mul_add(arc.angle, -2, pi / 2)), x);
}

Expr acos(Expr x) {
  const FoldedArc arc = folded_arc(x);
  const Expr twice = arc.angle + arc.angle;
  return select(arc.is_small, pi / 2 - copysign(arc.angle, x), select(x < 0, pi - twice, twice));
}

Expr atan(Expr x) {
  const Expr size = abs(x);
  const Expr is_steep = size > 1;
  return copysign(first_quadrant_angle(select(is_steep, 1 / size, size), is_steep), x);
}

Expr atan2(Expr y, Expr x) {
  const Expr rise = abs(y);
  const Expr run = abs(x);
  const Expr is_steep = rise > run;
  const Expr quotient = select(is_steep, run, rise) / select(is_steep, rise, run);
  // Two zeros and two infinities have an angle, though they have no quotient.
  const Expr ratio = select(equal(rise, run), select(equal(rise, 0), rise, 1), quotient);
  const Expr angle = first_quadrant_angle(ratio, is_steep);
  return copysign(select(has_sign_bit(x), pi - angle, angle), y);
}

}  // namespace lanewise::passes::math
