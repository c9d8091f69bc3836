#include "graph/gradients/prune.h"

#include <algorithm>
#include <utility>

#include "graph/gradients/inverse.h"

namespace lanewise::graph::gradients {
namespace {

class Liveness {
 public:
  explicit Liveness(const Graph& graph)
      : graph_(graph), is_live_(graph.nodes.size()), is_read_later_(graph.buffers.size()) {
    for (const int result : graph.results) is_read_later_[result] = true;
  }

  std::vector<bool> run() {
    NodeId end = static_cast<NodeId>(graph_.nodes.size());
    for (NodeId id = end - 1; id >= 0; --id) {
      if (graph_.nodes[id].body != kNone) continue;
      // A loop's next turn may read what comes later in its body.
      for (bool changed = true; changed;) {
        changed = false;
        for (NodeId inner = end - 1; inner > id; --inner) changed |= visit(inner);
      }
      visit(id);
      end = id;
    }
    return std::move(is_live_);
  }

 private:
  /// Says whether one more buffer is now known to be read.
  bool visit(NodeId id) {
    const Node& node = graph_.nodes[id];
    const bool writes = node.kind == NodeKind::Write;
    if (node.kind == NodeKind::Chunks || (writes && is_read_later_[node.buffer])) {
      is_live_[id] = true;
    }
    if (!is_live_[id]) return false;
    for (const NodeId operand : node.operands) is_live_[operand] = true;
    if (writes && node.body == kNone &&
        find_row_major_order(node.map, graph_.buffers[node.buffer].shape)) {
      is_read_later_[node.buffer] = false;
    }
    if (node.kind != NodeKind::Read || is_read_later_[node.buffer]) return false;
    is_read_later_[node.buffer] = true;
    return true;
  }

  const Graph& graph_;
  std::vector<bool> is_live_;
  std::vector<bool> is_read_later_;
};

void keep(Graph& graph, const std::vector<bool>& is_live) {
  std::vector<NodeId> places;
  std::vector<Node> kept;
  for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
    places.push_back(static_cast<NodeId>(kept.size()));
    if (!is_live[id]) continue;
    kept.push_back(std::move(graph.nodes[id]));
    for (NodeId& operand : kept.back().operands) operand = places[operand];
  }
  places.push_back(static_cast<NodeId>(kept.size()));
  for (Body& body : graph.bodies) {
    body.begin = places[body.begin];
    body.end = places[body.end];
  }
  graph.nodes = std::move(kept);
}

}  // namespace

void prune(Graph& graph) {
  keep(graph, Liveness(graph).run());
}

std::vector<bool> find_rules(const Graph& graph) {
  std::vector<bool> is_in_rule(graph.nodes.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (graph.nodes[id].has_rule)
      std::fill(is_in_rule.begin() + graph.nodes[id].operands[1], is_in_rule.begin() + id, true);
  }
  return is_in_rule;
}

void drop_rules(Graph& graph) {
  std::vector<bool> is_live = find_rules(graph);
  for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
    Node& node = graph.nodes[id];
    is_live[id] = !is_live[id] || node.kind == NodeKind::Chunks;
    if (std::exchange(node.has_rule, false)) node.operands.resize(1);
  }
  keep(graph, is_live);
}

}  // namespace lanewise::graph::gradients
