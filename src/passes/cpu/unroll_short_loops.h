#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Replaces each short loop of constant length by its iterations. Indices into small arrays then
/// become constants, which lets LLVM keep those arrays in registers.
void unroll_short_loops(ir::Function& function);

/// The same before vectorising, for a user's loops that are too short for any vector. Their indices
/// are then constant offsets, as those of a pixel's channels or a stencil's neighbours are.
/// Also for loops over a small local array.
void unroll_tiny_loops(ir::Function& function);
bool is_small_local_array(const ir::Op& op);

}  // namespace lanewise::passes::cpu
