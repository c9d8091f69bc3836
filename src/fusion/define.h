// From a graph to definitions: one for each write, and one for each value that is worth storing.
// Every other node is inlined into the elements that need it.
#pragma once

#include "fusion/program.h"

namespace lanewise::array {

void make_definitions(Graph graph, Program& program);

}  // namespace lanewise::array
