// From a group's nests to a kernel of one-thread programs.
#pragma once

#include "fusion/stage_memory.h"

namespace lanewise::array {

Stage emit_stage(const Graph& graph, const Program& program, const Group& group, std::string name,
                 const Machine& machine, Temporaries& temporaries);

}  // namespace lanewise::array
