// Which nodes and buffers a gradient flows through.
#pragma once

#include "graph/graph.h"

namespace lanewise::graph::gradients {

struct Activity {
  std::vector<bool> nodes;
  std::vector<bool> buffers;
};

/// Those whose floats depend, at some point, on the arguments that are `wanted`.
Activity find_dependents(const Graph& graph, const std::vector<bool>& wanted);
/// Those of them on which one of the buffers `outputs` depends.
Activity find_activity(const Graph& graph, const std::vector<bool>& wanted,
                       const std::vector<int>& outputs);

}  // namespace lanewise::graph::gradients
