// Lets a result be the variable that it would be copied from.
#pragma once

#include "graph/graph.h"

namespace lanewise::graph {

/// It applies to variables that are filled piece by piece, by a scan or a scatter. One that is only
/// ever assigned whole, such as an accumulator, may stay in registers, and is left alone.
void build_results_in_place(Graph& graph);

}  // namespace lanewise::graph
