#pragma once

#include "ir/function.h"
#include "support/target.h"

namespace lanewise::passes::cpu {

/// After vectorising, turns each 8x8 matrix into machine vectors that hold one or more rows each.
void lower_matrices(ir::Function& function, const Target& target);

}  // namespace lanewise::passes::cpu
