// Whether two accesses may touch the same element.
#pragma once

#include "graph/graph.h"

namespace lanewise::graph {

/// Two tensor arguments that may share memory, of which at least one is written.
struct Overlap {
  int first = 0;
  int second = 0;
  bool same_elements = false;  ///< Equal indices name the same element, of one dtype.

  friend bool operator==(const Overlap&, const Overlap&) = default;
};

enum class Sharing : std::uint8_t {
  None,
  SameElements,  ///< Equal indices name the same element, and no others do.
  Unknown,
};

/// Of two buffers.
Sharing sharing(const Graph& graph, std::span<const Overlap> overlaps, int first, int second);

/// True only if no values of their variables make them equal. The variables of one are taken to be
/// unrelated to those of the other.
bool are_disjoint(const Index& a, const Index& b);

}  // namespace lanewise::graph
