#include "graph/chunk_loops.h"

#include <algorithm>

#include "graph/same_rows.h"

namespace lanewise::graph {
namespace {

/// Above the ids of coordinates, and unlike any that a definition will use at the same time.
constexpr int kFirstInnerVariable = 1 << 24;

std::span<const Node> nodes_of(const Graph& graph, const Body& body) {
  return std::span(graph.nodes).subspan(body.begin, body.end - body.begin);
}

/// The elements that a read or a write reaches in one run of `body`: its coordinates, and then its
/// position in row-major order.
Index reach(const Graph& graph, const Node& node, int body) {
  Index index = node.map.source;
  index.push_back(flatten(index, graph.buffers[node.buffer].shape));
  for (int inner = node.body; inner != body;) {
    const Body& nested = graph.bodies[inner];
    const Loop& loop = graph.loops[nested.loop];
    const Size starts = loop.stop - loop.start - nested.size + 1;
    const Size anywhere = loop.start + Size::variable(kFirstInnerVariable + inner, starts);
    index = substitute(index, replacing(nested.start, anywhere));
    inner = loop.parent;
  }
  return index;
}

/// Whether, along `axis`, all accesses of one run stay in a band that ends where the next begins.
bool stay_in_bands(const std::vector<Index>& reaches, std::size_t axis, const Body& body) {
  const std::optional<Size> slope = coefficient_of(reaches[0][axis], body.start);
  if (!slope || *slope == 0 || has_variable(*slope)) return false;
  const Size width = max(*slope, 0 - *slope) * body.size;
  std::optional<Size> lowest;
  std::optional<Size> highest;
  for (const Index& index : reaches) {
    const Size within = index[axis] - *slope * body.start;
    const auto low = lower_bound(within);
    const auto high = upper_bound(within);
    if (!low || !high || mentions(*low, body.start) || mentions(*high, body.start)) return false;
    lowest = min(lowest.value_or(*low), *low);
    highest = max(highest.value_or(*high), *high);
  }
  return is_below(*highest - *lowest, width);
}

bool are_chunks_independent(const Graph& graph, std::span<const Overlap> overlaps, int index) {
  const Body& body = graph.bodies[index];
  std::vector<bool> checked(graph.buffers.size());
  for (const Node& write : nodes_of(graph, body)) {
    if (write.kind != NodeKind::Write || checked[write.buffer]) continue;
    checked[write.buffer] = true;
    if (graph.is_within(graph.buffers[write.buffer].body, index)) continue;
    std::vector<Index> reaches;
    for (const Node& node : nodes_of(graph, body)) {
      if (node.buffer == kNone) continue;
      const Sharing shared = sharing(graph, overlaps, write.buffer, node.buffer);
      if (shared == Sharing::Unknown) return false;
      if (shared == Sharing::SameElements) reaches.push_back(reach(graph, node, index));
    }
    bool apart = false;
    for (std::size_t axis = 0; axis < reaches[0].size() && !apart; ++axis) {
      apart = stay_in_bands(reaches, axis, body);
    }
    if (!apart) return false;
  }
  return true;
}

bool is_regular(const Graph& graph, const Body& body) {
  return std::ranges::none_of(nodes_of(graph, body), [&](const Node& node) {
    if (node.kind != NodeKind::Chunks) return mentions(node.shape, body.start);
    const Loop& inner = graph.loops[node.loop];
    return mentions(inner.stop - inner.start, body.start);
  });
}

BodyMode find_mode(const Graph& graph, std::span<const Overlap> overlaps, int index) {
  if (!are_chunks_independent(graph, overlaps, index)) return BodyMode::InOrder;
  return is_regular(graph, graph.bodies[index]) ? BodyMode::Batched : BodyMode::Irregular;
}

}  // namespace

std::vector<BodyMode> plan_chunk_loops(Graph& graph, std::span<const Overlap> overlaps) {
  std::vector<BodyMode> modes(graph.bodies.size(), BodyMode::Skipped);
  for (const Loop& loop : graph.loops) {
    if (loop.parent != kNone && modes[loop.parent] == BodyMode::Skipped) continue;
    const int single = loop.bodies.back();
    const auto runs = [&](int body) { return graph.bodies[body].count != 0; };
    const auto is_covered = [&](int body) {
      return body == single || !runs(body) || has_same_rows(graph, body, single);
    };
    if (find_mode(graph, overlaps, single) == BodyMode::Batched &&
        std::ranges::all_of(loop.bodies, is_covered)) {
      graph.bodies[single].first = loop.start;
      graph.bodies[single].count = max(loop.stop - loop.start, 0);
      if (runs(single)) modes[single] = BodyMode::Batched;
      continue;
    }
    for (const int body : loop.bodies) {
      if (runs(body)) modes[body] = find_mode(graph, overlaps, body);
    }
  }
  return modes;
}

}  // namespace lanewise::graph
