// Inline vector math, written once in the IR for every target.
#pragma once

#include "ir/function.h"
#include "support/target.h"

namespace lanewise::passes::math {

/// Replaces every math op, float `floor_div` and `mod`, and `fma` where the target has none, with
/// plain ops. Runs after vectorisation, on scalars and on vectors of any lane count.
void expand_math(ir::Function& function, const Target& target);

}  // namespace lanewise::passes::math
