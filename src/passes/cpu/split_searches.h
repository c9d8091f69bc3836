#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Turns a loop of `if x > best: best, place = x, i` into two reductions, which vectorise: one
/// finds the best value, and one where it is. The loop itself then runs for that iteration alone,
/// so ties, NaNs and the signs of zeros come out as written. Needs flattened branches.
void split_searches(ir::Function& function);

}  // namespace lanewise::passes::cpu
