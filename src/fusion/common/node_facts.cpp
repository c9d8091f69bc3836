#include "fusion/common/node_facts.h"

#include <algorithm>

#include "fusion/common/reductions.h"
#include "fusion/common/rounding.h"
#include "support/lists.h"

namespace lanewise::fusion::inline common {
namespace {

constexpr int kBroadcastCost = 2;
constexpr int kMaxChainLength = 128;
constexpr int kMaxChainCost = 1024;
/// How many later writes a read is compared with before the next is assumed to overwrite it.
constexpr int kMaxWritesCompared = 32;

bool broadcasts(const graph::IndexMap& map) {
  for (std::size_t axis = 0; axis < map.shape.size(); ++axis) {
    if (map.shape[axis] != 1 && !mentions(map.source, map.coordinate(axis))) return true;
  }
  return false;
}

class FactFinder {
 public:
  FactFinder(const Graph& graph, const MiddleForm& form)
      : graph_(graph),
        form_(form),
        facts_(graph.nodes.size()),
        lengths_(graph.nodes.size()),
        writes_(graph.buffers.size()) {}

  std::vector<NodeFacts> run(std::span<const graph::BodyMode> modes) {
    for (auto id = static_cast<NodeId>(graph_.nodes.size()) - 1; id >= 0; --id) {
      const Node& node = graph_.nodes[id];
      const bool runs = node.body == kNone || modes[node.body] != graph::BodyMode::Skipped;
      if (node.kind == NodeKind::Write && runs && product(node.shape) != 0) record_write(id);
      if (!facts_[id].is_live) continue;
      for (const NodeId operand : node.operands) {
        facts_[operand].is_live = true;
        ++facts_[operand].users;
      }
    }
    for (auto& writes : writes_) std::ranges::reverse(writes);
    find_fused_products();
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (!facts_[id].is_live) continue;
      find_dependences(id);
      find_cost(id);
    }
    return std::move(facts_);
  }

 private:
  void record_write(NodeId id) {
    facts_[id].is_live = true;
    for (int buffer = 0; buffer < std::ssize(graph_.buffers); ++buffer) {
      if (form_.sharing(buffer, graph_.nodes[id].buffer) == graph::Sharing::None) continue;
      writes_[buffer].push_back(id);
    }
  }

  void find_fused_products() {
    const std::vector<bool> is_live = mapped(facts_, &NodeFacts::is_live);
    const std::vector<std::optional<int>> fused = choose_fused_operands(graph_, is_live);
    for (std::size_t id = 0; id < fused.size(); ++id) {
      if (const std::optional<int> side = facts_[id].fused_operand = fused[id]) {
        facts_[source_of_views(graph_, graph_.nodes[id].operands[*side])].is_fused = true;
      }
    }
  }

  bool is_written_in(int buffer, const graph::Body& body) const {
    const auto write = std::ranges::lower_bound(writes_[buffer], body.begin);
    return write != writes_[buffer].end() && *write < body.end;
  }

  /// A write in a loop that the read is not in takes effect where that loop begins.
  NodeId find_expiry(NodeId id) const {
    const Node& read = graph_.nodes[id];
    const std::vector<NodeId>& writes = writes_[read.buffer];
    int compared = 0;
    for (auto at = std::ranges::lower_bound(writes, id); at != writes.end(); ++at) {
      const Node& write = graph_.nodes[*at];
      const bool comparable =
          form_.sharing(read.buffer, write.buffer) == graph::Sharing::SameElements;
      if (comparable && ++compared <= kMaxWritesCompared &&
          are_disjoint(read.map.source, write.map.source)) {
        continue;
      }
      NodeId place = *at;
      for (int body = write.body; !graph_.is_within(read.body, body);
           body = graph_.parent_of(body)) {
        place = graph_.bodies[body].begin - 1;
      }
      return place;
    }
    return NodeFacts{}.expires;
  }

  void find_dependences(NodeId id) {
    const Node& node = graph_.nodes[id];
    NodeFacts& facts = facts_[id];
    for (const NodeId operand : node.operands) {
      facts.varies_with = std::max(facts.varies_with, facts_[operand].varies_with);
      facts.expires = std::min(facts.expires, facts_[operand].expires);
    }
    const bool reads = node.kind == NodeKind::Read;
    if (reads) facts.expires = find_expiry(id);
    for (int index = node.body; index > facts.varies_with; index = graph_.parent_of(index)) {
      const graph::Body& body = graph_.bodies[index];
      if (node.kind == NodeKind::Write || mentions(node.map.source, body.start) ||
          mentions(node.shape, body.start) || (reads && is_written_in(node.buffer, body))) {
        facts.varies_with = index;
      }
    }
  }

  int cost_to_user(NodeId operand) const {
    const NodeFacts& facts = facts_[operand];
    const bool is_costly = facts.cost > cost_worth_repeating(form_, graph_.nodes[operand]);
    const bool likely_stored = facts.ends_chain || (facts.users > 1 && is_costly);
    return likely_stored ? 1 : facts.cost;
  }

  void find_cost(NodeId id) {
    const Node& node = graph_.nodes[id];
    int cost = 0;
    int length = 1;
    for (const NodeId operand : node.operands) {
      const int part = cost_to_user(operand);
      cost = node.kind == NodeKind::Concat ? std::max(cost, part) : cost + part;
      if (!facts_[operand].ends_chain) length = std::max(length, lengths_[operand] + 1);
    }
    switch (node.kind) {
      case NodeKind::Constant:
      case NodeKind::Scalar: break;
      case NodeKind::View:
        // What is broadcast is cheap, or is stored while it is still small. Either way, its cost is
        // no reason to store the larger arrays that are made from it, such as a causal mask.
        if (broadcasts(node.map)) cost = std::min(cost, kBroadcastCost);
        break;
      case NodeKind::Elementwise: cost += ir::info(node.opcode).cost; break;
      case NodeKind::Reduce:
      case NodeKind::Matmul:
        // One that needs a loop is never computed twice, so its users see a load.
        cost = needs_loop(graph_, node)
                   ? 1
                   : (cost + 1) * static_cast<int>(combined_count(graph_, node).offset());
        break;
      default: ++cost;
    }
    lengths_[id] = length;
    facts_[id].ends_chain = node.kind != NodeKind::View && !facts_[id].is_fused &&
                            (length > kMaxChainLength || cost > kMaxChainCost);
    // One number is computed outside all loops, so it adds nothing to each element.
    const bool is_one_number = product(node.shape) == 1 && facts_[id].varies_with == kNone;
    facts_[id].cost = is_one_number ? 0 : cost;
  }

  const Graph& graph_;
  const MiddleForm& form_;
  std::vector<NodeFacts> facts_;
  std::vector<int> lengths_;
  /// For each buffer, the writes that may change it, in order.
  std::vector<std::vector<NodeId>> writes_;
};

}  // namespace

std::vector<NodeFacts> find_node_facts(const Graph& graph, const MiddleForm& form,
                                       std::span<const graph::BodyMode> modes) {
  return FactFinder(graph, form).run(modes);
}

int cost_worth_repeating(const MiddleForm& form, const Node& node) {
  constexpr int kCostOfSlowMemory = 40;
  // A row that may not fit in half of a GPU's shared memory has no fast memory to wait in.
  const std::optional<schedules::GpuMachine>& gpu = form.machine.gpu;
  const bool is_kept =
      !gpu || node.shape.empty() ||
      is_at_most(node.shape.back(), gpu->shared_bytes / 2 / ir::byte_size(ir::Scalar::Float32));
  return is_kept ? kCheapCost : kCostOfSlowMemory;
}

}  // namespace lanewise::fusion::inline common
