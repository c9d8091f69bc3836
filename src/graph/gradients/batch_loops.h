// Simplifies the loops of a graph that is about to be differentiated.
#pragma once

#include "graph/graph.h"

namespace lanewise::graph::gradients {

/// Independent chunks of one shape become a leading axis of their arrays, so that the gradient of
/// what they share is one reduction or product, and not a sum that makes them take turns. Each loop
/// that remains has one body, whose start counts up from 0. Windows and guards are dropped.
Graph batch_loops(Graph graph);

}  // namespace lanewise::graph::gradients
