#include "graph/layer_rules.h"

#include <algorithm>
#include <utility>

namespace lanewise::graph {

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
  keep_nodes(graph, is_live);
}

}  // namespace lanewise::graph
