// Removes what no result of a graph needs, writes to variables included.
#pragma once

#include "graph/graph.h"

namespace lanewise::graph::gradients {

/// The graph must not write its arguments. Buffers, loops and bodies keep their numbers.
void prune(Graph& graph);

}  // namespace lanewise::graph::gradients
