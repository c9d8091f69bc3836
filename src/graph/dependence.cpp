#include "graph/dependence.h"

#include <algorithm>
#include <numeric>

namespace lanewise::graph {
namespace {

bool lies_below(const Size& a, const Size& b) {
  const auto top = upper_bound(a);
  const auto bottom = lower_bound(b);
  return top && bottom && is_below(*top, *bottom);
}

/// As even and odd positions do.
bool interleave(const Size& a, const Size& b) {
  std::int64_t period = 0;
  for (const Size* size : {&a, &b}) {
    for (const Size::Monomial& part : size->monomials()) {
      period = std::gcd(period, part.coefficient);
    }
  }
  return period > 1 && mod(Size(a.offset()) - b.offset(), period) != 0;
}

}  // namespace

Sharing sharing(const Graph& graph, std::span<const Overlap> overlaps, int first, int second) {
  if (first == second) return Sharing::SameElements;
  for (const Overlap& overlap : overlaps) {
    if (std::minmax(graph.arguments[overlap.first].buffer,
                    graph.arguments[overlap.second].buffer) != std::minmax(first, second))
      continue;
    const bool same_shape = graph.buffers[first].shape == graph.buffers[second].shape;
    return overlap.same_elements && same_shape ? Sharing::SameElements : Sharing::Unknown;
  }
  return Sharing::None;
}

bool are_disjoint(const Index& a, const Index& b) {
  if (a.size() != b.size()) return false;
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    const Size& x = a[axis];
    const Size& y = b[axis];
    if (interleave(x, y) || lies_below(x, y) || lies_below(y, x)) return true;
  }
  return false;
}

}  // namespace lanewise::graph
