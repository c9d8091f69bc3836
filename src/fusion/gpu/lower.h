// From a graph to kernels that suit a GPU.
#pragma once

#include "fusion/plan.h"

namespace lanewise::array::gpu {

Plan lower(const Graph& graph, std::span<const Overlap> overlaps, const GpuMachine& machine);

}  // namespace lanewise::array::gpu
