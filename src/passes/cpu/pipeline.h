// The passes from a kernel to machine-shaped IR, in order.
#pragma once

#include <span>

#include "passes/common/pass.h"

namespace lanewise::passes::cpu {

/// From what one thread does to scalar loops over a task's programs and threads.
std::span<const Pass> preparing_passes();
/// From there to vector loops.
std::span<const Pass> vectorizing_passes();
/// From there to what the emitter takes.
std::span<const Pass> finishing_passes();

}  // namespace lanewise::passes::cpu
