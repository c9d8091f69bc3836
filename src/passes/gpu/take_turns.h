#pragma once

#include "ir/function.h"
#include "support/gpu_target.h"

namespace lanewise::passes::gpu {

/// Threads that run in lock step would wait for ever on a lock that one of them holds. So each
/// run of ops that holds a spin loop is run by one SIMD group after another, and within that
/// by one lane after another, as far as the device needs it.
void take_turns(ir::Function& function, int thread_count, const GpuTarget& target);

}  // namespace lanewise::passes::gpu
