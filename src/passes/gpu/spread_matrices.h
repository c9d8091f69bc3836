#pragma once

#include "ir/function.h"
#include "support/gpu_target.h"

namespace lanewise::passes::gpu {

/// Gives each lane two elements of each 8x8 matrix, as scalars. Where the device has matrices of
/// its own they stay, in Float32, and only what they cannot do is done by the lanes. An access that
/// is out of bounds touches nothing. Needs all 32 lanes to reach each op: see
/// `make_control_uniform`.
void spread_matrices(ir::Function& function, int thread_count, const GpuTarget& target);

}  // namespace lanewise::passes::gpu
