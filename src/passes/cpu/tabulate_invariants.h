#pragma once

#include "ir/function.h"
#include "passes/common/remarks.h"

namespace lanewise::passes::cpu {

/// Finds the costly floats that all programs compute alike, from the indices of loops with constant
/// bounds: a filter's weights, or a transform's twiddles. A task then computes each once, into a
/// table. It works in place, so facts about the function stay true.
void tabulate_invariants(ir::Function& function, Remarks& remarks);

}  // namespace lanewise::passes::cpu
