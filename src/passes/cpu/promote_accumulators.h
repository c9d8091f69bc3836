#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Where a loop updates one element over and over, as in `Out[i] += ...`, loads it before the loop,
/// carries it, and stores it after. Needs layouts, and invariants outside their loops.
void promote_accumulators(ir::Function& function);

}  // namespace lanewise::passes::cpu
