// Reverse mode, from the graph of a function to the graph of its backward pass.
#pragma once

#include <utility>

#include "graph/graph.h"

namespace lanewise::graph::gradients {

/// Pairs of symbols, of which the first may be replaced by the second.
using EqualSizes = std::vector<std::pair<int, int>>;

/// Which backward pass of a graph is meant.
struct Request {
  std::vector<bool> wanted;  ///< For each argument, whether it needs a gradient.
  std::vector<int> seeded;   ///< The buffers, results or written arguments, that have one.
  EqualSizes equal_sizes;
  /// For a pass that will be differentiated: what it computes again keeps its layer's rule.
  bool keeps_rules = false;

  friend bool operator==(const Request&, const Request&) = default;
};

struct Backward {
  /// Its arguments are the function's as they were before the call, and then a contiguous gradient
  /// for each seeded buffer. It computes again what it needs of the forward pass, and writes no
  /// argument. It has no guards or windows: it runs with the symbols of the forward call.
  Graph graph;
  /// The arguments whose gradients are its results. One that nothing depends on has none.
  std::vector<int> targets;
  /// For each argument of the function, whether the graph reads it.
  std::vector<bool> reads;
};

/// Throws a Compile error for what cannot be differentiated.
Backward differentiate(const Graph& graph, const Request& request);

/// A loop over the rows of one array covers those of another only if they are as many, which its
/// trace did not assume. This finds the sizes that are equal in one call, if the graph has a loop.
EqualSizes find_equal_sizes(const Graph& graph, const SymbolValues& symbols);

/// Whether two arguments may share memory and still be differentiated as if they did not.
bool may_share_memory(const Graph& graph, int first, int second);

}  // namespace lanewise::graph::gradients
