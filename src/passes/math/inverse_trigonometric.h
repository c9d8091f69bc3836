// Angles from their sines, cosines and tangents.
#pragma once

#include "passes/math/expression.h"

namespace lanewise::passes::math {

Expr asin(Expr x);
Expr acos(Expr x);
Expr atan(Expr x);
Expr atan2(Expr y, Expr x);

}  // namespace lanewise::passes::math
