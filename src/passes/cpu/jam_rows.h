#pragma once

#include "ir/function.h"
#include "passes/cpu/pipeline.h"

namespace lanewise::passes {

/// After vectorising, runs several iterations of a scalar independent loop at once where their
/// inner loops load or compute the same things, as the rows of a matrix product do. Each
/// iteration's own arithmetic is unchanged.
void jam_rows(ir::Function& function, Context& context);

}  // namespace lanewise::passes
