// What a GPU asks of definitions that would share a kernel.
#pragma once

#include "fusion/form_groups.h"

namespace lanewise::array::gpu {

/// Partial results and large products must keep enough programs, and the kernel must take no more
/// tensors than the device allows. The test refers to `program` and `partials`.
GroupTest make_group_test(const Program& program, const std::set<int>& partials,
                          const GpuMachine& machine);

}  // namespace lanewise::array::gpu
