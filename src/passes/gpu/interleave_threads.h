#pragma once

#include "ir/function.h"
#include "passes/gpu/shape_thread_blocks.h"

namespace lanewise::passes::gpu {

/// A CPU's OpenCL runs one thread after another between barriers, so `range(thread, n, threads)`
/// would stride through memory. This puts a barrier in each whole round of such a loop: the threads
/// then become the inner loop, which is contiguous. Needs `exit` to be gone.
void interleave_threads(ir::Function& function, const ThreadBlockShape& shape,
                        const GpuTarget& target);

}  // namespace lanewise::passes::gpu
