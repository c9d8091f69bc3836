#include "graph/gradients/activity.h"

#include <algorithm>

namespace lanewise::graph::gradients {
namespace {

Activity nothing_in(const Graph& graph) {
  return {std::vector<bool>(graph.nodes.size()), std::vector<bool>(graph.buffers.size())};
}

}  // namespace

Activity find_dependents(const Graph& graph, const std::vector<bool>& wanted) {
  Activity found = nothing_in(graph);
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    if (wanted[at]) found.buffers[graph.arguments[at].buffer] = true;
  }
  const auto depends = [&](NodeId operand) -> bool { return found.nodes[operand]; };
  // Only in a loop can a read see a write that comes after it.
  for (bool again = true; again;) {
    again = false;
    for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
      const Node& node = graph.nodes[id];
      if (!ir::is_float(node.dtype) || node.detached) continue;
      found.nodes[id] = node.kind == NodeKind::Read ? found.buffers[node.buffer]
                                                    : std::ranges::any_of(node.operands, depends);
      if (node.kind != NodeKind::Write || !found.nodes[id] || found.buffers[node.buffer]) continue;
      found.buffers[node.buffer] = true;
      again |= node.body != kNone;
    }
  }
  return found;
}

Activity find_activity(const Graph& graph, const std::vector<bool>& wanted,
                       const std::vector<int>& outputs) {
  const Activity dependent = find_dependents(graph, wanted);
  Activity found = nothing_in(graph);
  for (const int output : outputs) found.buffers[output] = dependent.buffers[output];
  for (bool again = true; again;) {
    again = false;
    for (auto id = std::ssize(graph.nodes) - 1; id >= 0; --id) {
      const Node& node = graph.nodes[id];
      if (node.kind == NodeKind::Write) {
        found.nodes[id] = dependent.nodes[id] && found.buffers[node.buffer];
      }
      if (!found.nodes[id]) continue;
      for (std::size_t at = 0; at < node.operands.size(); ++at) {
        const bool is_input = !node.has_rule || (at > 0 && at % 2 == 0);
        if (is_input) found.nodes[node.operands[at]] = dependent.nodes[node.operands[at]];
      }
      if (node.kind != NodeKind::Read || found.buffers[node.buffer]) continue;
      found.buffers[node.buffer] = true;
      again |= node.body != kNone;
    }
  }
  return found;
}

}  // namespace lanewise::graph::gradients
