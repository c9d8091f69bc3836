#include "graph/gradients/prune.h"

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
    if (writes && !node.is_scatter() && node.body == kNone &&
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

}  // namespace

void prune(Graph& graph) {
  keep_nodes(graph, Liveness(graph).run());
}

}  // namespace lanewise::graph::gradients
