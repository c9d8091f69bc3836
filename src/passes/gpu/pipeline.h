// The passes from a kernel to what one thread of a GPU does, in order.
#pragma once

#include "passes/common/pass.h"
#include "passes/gpu/shape_thread_blocks.h"
#include "support/gpu_target.h"

namespace lanewise::passes::gpu {

struct GpuContext : Context {
  GpuTarget gpu;
  ThreadBlockShape shape;  ///< Set by `shape_thread_blocks`.
};

/// Their context must be a `GpuContext`. What depends on a launch's claims is left for
/// `guard_accesses` and `insert_polls`.
std::span<const Pass> gpu_passes();

}  // namespace lanewise::passes::gpu
