// The proof that lets a loop's chunks be cut differently.
#pragma once

#include "graph/graph.h"

namespace lanewise::graph {

/// True only if each write of `body` stores, for each of its rows, the very expression that the
/// matching write of `single` stores for a chunk of that row alone, and in the same place.
bool has_same_rows(const Graph& graph, int body, int single);

}  // namespace lanewise::graph
