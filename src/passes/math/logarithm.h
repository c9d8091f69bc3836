// Logarithms.
#pragma once

#include "passes/math/pair.h"

namespace lanewise::passes::math {

Expr log(Expr x);
Expr log2(Expr x);
Expr log10(Expr x);

/// Of a Float64, to about 64 bits. The low part means nothing where the high one is not finite.
Pair precise_log(Expr x);

}  // namespace lanewise::passes::math
