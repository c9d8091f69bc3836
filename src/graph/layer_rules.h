// The nodes of layers' own backward passes. See `Node::has_rule`.
#pragma once

#include "graph/graph.h"

namespace lanewise::graph {

/// For each node, whether it is one of them.
std::vector<bool> find_rules(const Graph& graph);
/// Removes them, and leaves their loops empty.
void drop_rules(Graph& graph);

}  // namespace lanewise::graph
