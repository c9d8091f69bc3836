#pragma once

#include "ir/function.h"

namespace lanewise::passes::gpu {

/// Drops, in place, each `simd_barrier` that orders nothing which its neighbours do not.
void merge_barriers(ir::Function& function);

}  // namespace lanewise::passes::gpu
