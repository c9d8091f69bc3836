// Removes what no result of a graph needs, writes to variables included.
#pragma once

#include "graph/graph.h"

namespace lanewise::graph::gradients {

/// The graph must not write its arguments. Buffers, loops and bodies keep their numbers.
void prune(Graph& graph);

/// For each node, whether it is part of a layer's own backward pass.
std::vector<bool> find_rules(const Graph& graph);
/// Removes those, and leaves their loops empty.
void drop_rules(Graph& graph);

}  // namespace lanewise::graph::gradients
