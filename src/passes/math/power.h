// Powers of floats and of integers.
#pragma once

#include "passes/math/expression.h"

namespace lanewise::passes::math {

Expr pow(Expr base, Expr exponent);
/// Of floats, with no use of a wider type.
Expr pow_in_pairs(Expr base, Expr exponent);

Expr rsqrt(Expr x);

}  // namespace lanewise::passes::math
