// Arithmetic in about twice the precision, on unevaluated sums of two floats.
#pragma once

#include "passes/math/expression.h"

namespace lanewise::passes::math {

/// high + low, where `low` is about as small as the rounding error of `high`.
struct Pair {
  Expr high;
  Expr low;
};

/// The rounded sum and its error.
Pair exact_sum(Expr a, Expr b);
/// The same in half the steps, where `larger` is zero or has no lower an exponent than `smaller`.
Pair exact_ordered_sum(Expr larger, Expr smaller);
/// The rounded product and its error, if nothing comes near overflow or underflow.
Pair exact_product(Expr a, Expr b);

Pair multiply(const Pair& a, const Pair& b);
/// For `larger` as in `exact_ordered_sum`.
Pair add_ordered(const Pair& larger, const Pair& smaller);

}  // namespace lanewise::passes::math
