// Puts other tensors in the place of those that a graph's launches were recorded with.
#pragma once

#include "bindings/graph.h"

namespace lanewise::bindings {

/// Replaces each of `before`, and each view within it, by its partner in `after`, all at once.
/// Throws a Launch error and changes nothing if one is not in the graph, or cannot be replaced.
void replace_tensors(Graph& graph, const nb::list& before, const nb::list& after);

}  // namespace lanewise::bindings
