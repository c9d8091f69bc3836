// Exact remainders of floats, and the floor division that goes with them.
#pragma once

#include "passes/math/expression.h"

namespace lanewise::passes::math {

/// With the dividend's sign.
Expr fmod(Expr dividend, Expr divisor);
/// With the divisor's sign, as NumPy's `%`.
Expr floor_mod(Expr dividend, Expr divisor);
/// As NumPy's `//`.
Expr floor_div(Expr dividend, Expr divisor);

}  // namespace lanewise::passes::math
