// From a group's nests to a kernel whose threads share each nest, and meet between them.
#pragma once

#include "fusion/stage_memory.h"

namespace lanewise::array::gpu {

Stage emit_stage(const Graph& graph, const Program& program, const Group& group, std::string name,
                 int threads, const GpuMachine& machine, Temporaries& temporaries);

}  // namespace lanewise::array::gpu
