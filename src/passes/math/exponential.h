// Exponentials, and the functions that are made of one.
#pragma once

#include "passes/math/pair.h"

namespace lanewise::passes::math {

Expr exp(Expr x);
Expr exp2(Expr x);
Expr sigmoid(Expr x);
Expr sinh(Expr x);
Expr cosh(Expr x);
Expr tanh(Expr x);

/// e^x, so nearly rounded to nearest that a result which is a float comes out exactly.
Expr precise_exp(const Pair& x);

}  // namespace lanewise::passes::math
