// A fused multiply-add for targets that have none.
#pragma once

#include "passes/math/expression.h"

namespace lanewise::passes::math {

/// a * b + c, rounded once.
Expr software_fma(Expr a, Expr b, Expr c);

}  // namespace lanewise::passes::math
