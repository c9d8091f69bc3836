#pragma once

#include "ir/builder.h"

namespace lanewise::passes::inline common {

/// Turns each `if` that only does a little arithmetic into selects, and so too each result that
/// merely chooses between two outer values. `a and b` then reads as one condition.
void flatten_branches(ir::Function& function);

/// The results of a finished `if`, with a select in place of each that needs no branch.
ir::Values select_outer_results(ir::Builder& build, const ir::Op& branch);

}  // namespace lanewise::passes::inline common
