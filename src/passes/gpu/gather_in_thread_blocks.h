#pragma once

#include "ir/function.h"
#include "passes/gpu/shape_thread_blocks.h"

namespace lanewise::passes::gpu {

/// Makes each `reduce_*` whose address is the same for a whole block work on a total in each
/// thread, which the block reduces into memory once, at its end. That is faster, and a sum loses
/// fewer digits. Needs `exit` to be gone.
///
/// Packed programs thereby gain `group_*` ops. There they span the block, and only its first thread
/// gets the result: the others get the identity. Such a function tests for the grid's end itself.
void gather_in_thread_blocks(ir::Function& function, const ThreadBlockShape& shape);

}  // namespace lanewise::passes::gpu
