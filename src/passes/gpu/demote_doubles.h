#pragma once

#include "ir/function.h"
#include "support/gpu_target.h"

namespace lanewise::passes::gpu {

/// On a device without Float64, makes pairs of Float32s of the doubles that the compiler chose.
/// Throws a Device error if the user asked for one: see `front::finish` for how that is recorded.
void demote_doubles(ir::Function& function, const GpuTarget& target);

}  // namespace lanewise::passes::gpu
