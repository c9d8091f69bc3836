// The short test that a GPU must pass before `auto` takes it.
#pragma once

#include "runtime/remote.h"

namespace lanewise::devices::gpu {

/// Runs one kernel that needs transfers, 64-bit integers, float arithmetic, a SIMD group and a
/// barrier. Throws a Device error for a wrong answer, or whatever the device throws.
void check_known_answer(runtime::RemoteDevice& device);

}  // namespace lanewise::devices::gpu
