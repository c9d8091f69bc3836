#pragma once

#include "ir/function.h"

namespace lanewise::passes::tiles {

/// Turns `x + dot(0, a, b)` into `dot(x, a, b)` where the sum may be regrouped, and nothing else
/// uses the product. Afterwards no dead arithmetic remains.
void fold_accumulators(ir::Function& function);

}  // namespace lanewise::passes::tiles
