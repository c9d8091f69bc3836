#include "graph/results_in_place.h"

#include <algorithm>

namespace lanewise::graph {
namespace {

bool is_whole(const Node& node, const Shape& shape) {
  return node.body == kNone && node.map == IndexMap::identity(shape) && !node.is_scatter();
}

/// The read of a whole variable that a write copies to a whole result, or `kNone`.
NodeId find_copied_read(const Graph& graph, const Node& write) {
  const Buffer& result = graph.buffers[write.buffer];
  if (result.role != Buffer::Role::Result || !is_whole(write, result.shape)) return kNone;
  NodeId id = write.operands[0];
  while (graph.nodes[id].kind == NodeKind::View && is_whole(graph.nodes[id], result.shape)) {
    id = graph.nodes[id].operands[0];
  }
  const Node& read = graph.nodes[id];
  if (read.kind != NodeKind::Read || !is_whole(read, result.shape)) return kNone;
  const Buffer& source = graph.buffers[read.buffer];
  const bool is_alike = source.dtype == result.dtype && source.shape == result.shape;
  return source.role == Buffer::Role::Variable && is_alike ? id : kNone;
}

}  // namespace

void build_results_in_place(Graph& graph) {
  std::vector<std::vector<NodeId>> writes(graph.buffers.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (graph.nodes[id].kind == NodeKind::Write) writes[graph.nodes[id].buffer].push_back(id);
  }
  std::vector<bool> is_live(graph.nodes.size(), true);
  std::vector<int> result_of(graph.buffers.size(), kNone);
  const auto scatters = [&](NodeId id) { return graph.nodes[id].is_scatter(); };
  for (const int result : graph.results) {
    if (writes[result].size() != 1) continue;
    const NodeId read = find_copied_read(graph, graph.nodes[writes[result][0]]);
    if (read == kNone) continue;
    const int variable = graph.nodes[read].buffer;
    const std::vector<NodeId>& own = writes[variable];
    if (own.empty() || own.back() > read || result_of[variable] != kNone) continue;
    const bool starts_whole = is_whole(graph.nodes[own[0]], graph.buffers[variable].shape);
    if (starts_whole && std::ranges::none_of(own, scatters)) continue;
    result_of[variable] = result;
    is_live[writes[result][0]] = false;
  }
  for (Node& node : graph.nodes) {
    if (node.buffer != kNone && result_of[node.buffer] != kNone)
      node.buffer = result_of[node.buffer];
  }
  keep_nodes(graph, is_live);
}

}  // namespace lanewise::graph
