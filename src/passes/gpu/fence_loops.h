#pragma once

#include "ir/function.h"
#include "support/gpu_target.h"

namespace lanewise::passes::gpu {

/// For a CPU's OpenCL, puts barriers round each loop and branch in which a block's threads meet.
/// Where a stretch between barriers may end at either of two, PoCL lets the first thread's branches
/// within it decide for all. Needs uniform control.
void fence_loops(ir::Function& function, const GpuTarget& target);

}  // namespace lanewise::passes::gpu
