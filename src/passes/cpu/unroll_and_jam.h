#pragma once

#include "ir/function.h"
#include "passes/common/pass.h"

namespace lanewise::passes::cpu {

/// After vectorising, unrolls a scalar independent loop and fuses the copies of its inner loops,
/// where those load or compute the same things, as the rows of a matrix product do. Each
/// iteration's own arithmetic is unchanged.
void unroll_and_jam(ir::Function& function, Context& context);

}  // namespace lanewise::passes::cpu
