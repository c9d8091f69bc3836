// The error function.
#pragma once

#include "passes/math/expression.h"

namespace lanewise::passes::math {

Expr erf(Expr x);

}  // namespace lanewise::passes::math
