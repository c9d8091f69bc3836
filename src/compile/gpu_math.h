#pragma once

#include "emit/c_family/math_calls.h"
#include "support/gpu_target.h"

namespace lanewise::compile {

/// The functions that a kernel's source must define, written from `passes/math`.
emit::c_family::MathFunctions expand_math_calls(const ir::Function& function,
                                                const GpuTarget& target);

}  // namespace lanewise::compile
