// Powers of floats and of integers.
#pragma once

#include "passes/math/expression.h"

namespace lanewise::passes::math {

Expr pow(Expr base, Expr exponent);

}  // namespace lanewise::passes::math
