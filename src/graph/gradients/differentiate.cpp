#include "graph/gradients/differentiate.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "graph/dependence.h"
#include "graph/gradients/activity.h"
#include "graph/gradients/adjoint.h"
#include "graph/gradients/batch_loops.h"
#include "graph/gradients/inverse.h"
#include "graph/gradients/prune.h"
#include "graph/gradients/rules.h"
#include "graph/layer_rules.h"
#include "graph/type_rules.h"
#include "support/text.h"

namespace lanewise::graph::gradients {
namespace {

constexpr std::size_t kMostWritesCompared = 64;
/// The rule for `take` costs a comparison for each row, which up to here beats a scatter.
constexpr std::int64_t kMostRowsCompared = 16;

/// Where the outermost loop around a node begins, or the node itself.
NodeId outermost_place(const Graph& graph, NodeId id) {
  while (graph.nodes[id].body != kNone) id = graph.bodies[graph.nodes[id].body].begin - 1;
  return id;
}

/// It writes the forward pass again, then goes through it from the last node to the first, and
/// leaves it to `prune` to find out which parts of the first half the second needs.
class Differentiator {
 public:
  Differentiator(Graph graph, const Request& request)
      : graph_(std::move(graph)),
        request_(request),
        active_(find_activity(graph_, request.wanted, request.seeded)),
        is_in_rule_(find_rules(graph_)),
        out_(graph_),
        copies_(graph_.nodes.size(), kNone),
        writes_(graph_.buffers.size()) {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      const Node& node = graph_.nodes[id];
      if (node.kind == NodeKind::Write) writes_[node.buffer].push_back(id);
    }
  }

  Backward run() {
    const auto count = static_cast<NodeId>(graph_.nodes.size());
    out_.graph.name += "_backward";
    if (count > 0) out_.location = graph_.nodes.back().location;
    make_variables();
    replay(0, count, kNone);
    add_seeds();
    reverse(0, count, kNone);
    Backward backward{.targets = add_gradients()};
    prune(out_.graph);
    backward.reads = find_reads();
    backward.graph = std::move(out_.graph);
    return backward;
  }

 private:
  // The forward pass.

  /// What the function writes, the backward pass writes to variables.
  void make_variables() {
    out_.graph.results.clear();
    for (int buffer = 0; buffer < std::ssize(graph_.buffers); ++buffer) {
      const Buffer& model = graph_.buffers[buffer];
      int variable = buffer;
      if (model.role != Buffer::Role::Argument) {
        out_.graph.buffers[buffer].role = Buffer::Role::Variable;
        out_.graph.buffers[buffer].body = kNone;  // Until its loop is written.
      } else if (!writes_[buffer].empty()) {
        variable = out_.add_variable(model.dtype, model.shape, kNone);
        out_.write(variable, out_.whole(variable), out_.read(buffer, out_.whole(buffer)));
      }
      variables_.push_back(variable);
    }
  }

  NodeId add_copy(NodeId id) {
    Node node = graph_.nodes[id];
    if (node.has_rule && !request_.keeps_rules) {
      node.has_rule = false;
      node.operands.resize(1);
    } else if (node.has_rule && !is_in_rule_[id]) {
      replay_rule(id, add_copy(node.operands[1]));
    }
    node = out_.renamed(std::move(node), copies_);
    if (node.buffer != kNone && !writes_[node.buffer].empty() &&
        writes_[node.buffer][0] <= last_place_that_precedes(id)) {
      node.buffer = variables_[node.buffer];
    }
    return out_.add(std::move(node));
  }

  /// The last node that may run before this one does, or with it.
  NodeId last_place_that_precedes(NodeId id) const {
    if (graph_.nodes[id].body == kNone) return id;
    return graph_.bodies[graph_.nodes[outermost_place(graph_, id) + 1].body].end - 1;
  }

  /// Whether the backward loop would no longer find what a read in a loop found.
  bool is_overwritten(NodeId id) const {
    const Node& node = graph_.nodes[id];
    if (node.kind != NodeKind::Read || node.body == kNone) return false;
    const std::vector<NodeId>& writes = writes_[node.buffer];
    return !writes.empty() && writes.back() > outermost_place(graph_, id);
  }

  /// Either the nodes of a rule, or those of none.
  void replay(NodeId begin, NodeId end, int body, bool is_rule = false) {
    for (NodeId id = begin; id < end; ++id) {
      const Node& node = graph_.nodes[id];
      if (node.body != body || is_in_rule_[id] != is_rule) continue;
      out_.location = node.location;
      if (node.kind == NodeKind::Chunks) {
        replay_loop(graph_.loops[node.loop].bodies[0]);
        continue;
      }
      copies_[id] = add_copy(id);
      if (!is_rule && is_overwritten(id)) remember(id);
    }
  }

  /// Each copy of a rule has variables of its own.
  void replay_rule(NodeId id, NodeId gradient) {
    const Node& node = graph_.nodes[id];
    const NodeId seed = node.operands[1];
    for (NodeId inner = seed; inner < id; ++inner) {
      const Node& write = graph_.nodes[inner];
      if (write.kind != NodeKind::Write || writes_[write.buffer][0] != inner) continue;
      const Buffer& model = graph_.buffers[write.buffer];
      variables_[write.buffer] =
          out_.add_variable(model.dtype, out_.renamed(model.shape), out_.body);
    }
    copies_[seed] = gradient;
    replay(seed + 1, id, node.body, true);
  }

  void replay_loop(int index) {
    const Body& body = graph_.bodies[index];
    out_.rename(body.start, out_.open_loop(out_.renamed(body.count)));
    for (std::size_t buffer = 0; buffer < graph_.buffers.size(); ++buffer) {
      if (graph_.buffers[buffer].body != index) continue;
      Buffer& variable = out_.graph.buffers[variables_[buffer]];
      variable.shape = out_.renamed(graph_.buffers[buffer].shape);
      variable.body = out_.body;
    }
    replay(body.begin, body.end, index, is_in_rule_[body.begin - 1]);
    out_.close_loop();
  }

  /// The current turn's part of a variable that has one more axis for each loop around the node.
  IndexMap current_turn(const Node& node) const {
    IndexMap map = IndexMap::identity(node.shape);
    for (int body = node.body; body != kNone; body = graph_.parent_of(body)) {
      map.source.insert(map.source.begin(), graph_.bodies[body].start);
    }
    return out_.renamed(map);
  }

  /// Keeps what a read finds in each turn of its loops.
  void remember(NodeId id) {
    const Node& node = graph_.nodes[id];
    Shape shape = node.shape;
    bool is_regular = true;
    for (int body = node.body; body != kNone; body = graph_.parent_of(body)) {
      const Body& loop = graph_.bodies[body];
      for (Size& size : shape) {
        if (!mentions(size, loop.start)) continue;
        const auto most =
            upper_bound(substitute(size, replacing(loop.start, Size::variable(0, loop.count))));
        is_regular = is_regular && most;
        size = max(most.value_or(0), 0);
      }
      shape.insert(shape.begin(), loop.count);
    }
    const int memory = memories_[id] =
        out_.add_variable(node.dtype, is_regular ? shape : Shape(), kNone);
    if (is_regular) {
      out_.write(memory, current_turn(node), copies_[id]);
    } else {
      irregular_.insert(memory);
    }
  }

  // The backward pass.

  Adjoint& of_node(NodeId id) {
    const Node& node = graph_.nodes[id];
    return by_node_.try_emplace(id, out_, node.dtype, out_.renamed(node.shape)).first->second;
  }

  Adjoint& of_buffer(int number) {
    const Buffer& buffer = graph_.buffers[number];
    const Shape shape = out_.renamed(buffer.shape);
    return by_buffer_.try_emplace(number, out_, buffer.dtype, shape).first->second;
  }

  void add_seeds() {
    Graph& graph = out_.graph;
    for (const int output : request_.seeded) {
      const Buffer& model = graph_.buffers[output];

      const int position = static_cast<int>(graph.arguments.size());
      const std::string name = concat("gradient of ", model.name);
      const int buffer =
          graph.add_buffer({Buffer::Role::Argument, position, name, model.dtype, model.shape});
      graph.arguments.push_back({Parameter::Kind::Tensor, name, buffer, model.shape});
      if (active_.buffers[output]) of_buffer(output).add(out_.read(buffer, out_.whole(buffer)));
    }
  }

  void reverse(NodeId begin, NodeId end, int body) {
    for (NodeId id = end - 1; id >= begin; --id) {
      const Node& node = graph_.nodes[id];
      if (node.body != body || is_in_rule_[id]) continue;
      out_.location = node.location;
      if (node.kind == NodeKind::Chunks) {
        reverse_loop(graph_.loops[node.loop].bodies[0]);
      } else if (node.kind == NodeKind::Write) {
        reverse_write(id);
      } else if (active_.nodes[id]) {
        reverse_value(id);
      }
    }
  }

  void reverse_value(NodeId id) {
    const Node& node = graph_.nodes[id];
    Adjoint& own = of_node(id);
    std::vector<NodeId> parts = std::move(summed_parts_[id]);
    if (!own.is_empty()) parts.push_back(own.total());
    for (const NodeId part : parts) {
      if (node.has_rule) {
        follow_rule(id, part);
      } else if (node.kind == NodeKind::Read) {
        of_buffer(node.buffer).add_through(out_.renamed(node.map), part);
      } else if (node.kind == NodeKind::View) {
        of_node(node.operands[0]).add_through(out_.renamed(node.map), part);
      } else if (node.kind == NodeKind::Take && !takes_from_few_rows(node)) {
        scatter_to_source(id, part);
      } else {
        hand_to_operands(id, part);
      }
    }
  }

  void follow_rule(NodeId id, NodeId gradient) {
    const Node& node = graph_.nodes[id];
    replay_rule(id, gradient);
    for (std::size_t at = 2; at < node.operands.size(); at += 2) {
      if (active_.nodes[node.operands[at]])
        of_node(node.operands[at]).add(copies_[node.operands[at + 1]]);
    }
  }

  bool takes_from_few_rows(const Node& take) const {
    const Size& rows = graph_.nodes[take.operands[0]].shape[take.axes[0]];
    return !take.is_along && is_at_most(rows, kMostRowsCompared);
  }

  /// It looks through a view or a read, whose own gradient would be as large as the table, and in a
  /// loop would be so for each turn.
  void scatter_to_source(NodeId id, NodeId gradient) {
    const NodeId source = graph_.nodes[id].operands[0];
    const Node& table = graph_.nodes[source];
    const Node take = out_[copies_[id]];
    const auto is_behind = [&](const Shape& shape) {
      return table.body == graph_.nodes[id].body && find_colliding_axes(table.map, shape).empty();
    };
    const auto is_between = [&](NodeId write) { return source < write && write < id; };
    if (table.kind == NodeKind::Read && is_behind(graph_.buffers[table.buffer].shape) &&
        std::ranges::none_of(writes_[table.buffer], is_between)) {
      of_buffer(table.buffer).add_taken(out_.renamed(table.map), take, gradient);
    } else if (table.kind == NodeKind::View && !table.has_rule &&
               is_behind(graph_.nodes[table.operands[0]].shape)) {
      of_node(table.operands[0]).add_taken(out_.renamed(table.map), take, gradient);
    } else {
      of_node(source).add_taken(IndexMap::identity(out_.renamed(table.shape)), take, gradient);
    }
  }

  void hand_to_operands(NodeId id, NodeId gradient) {
    const Node& node = graph_.nodes[id];
    for (std::size_t at = 0; at < node.operands.size(); ++at) {
      const NodeId operand = node.operands[at];
      if (!active_.nodes[operand]) continue;
      const Node& source = graph_.nodes[operand];
      const NodeId part = pull_back(out_, copies_[id], gradient, at);
      const bool has_map = source.kind == NodeKind::View || source.kind == NodeKind::Read;
      if (node.kind == NodeKind::Matmul && has_map && !source.has_rule) {
        ensure(source.body == node.body, "a product's view belongs to another body");
        summed_parts_[operand].push_back(part);
      } else {
        of_node(operand).add(part);
      }
    }
  }

  /// Whether anything needs the gradient of the elements that a write replaces.
  bool replaces_active_elements(NodeId id) const {
    const Node& write = graph_.nodes[id];
    const Buffer& buffer = graph_.buffers[write.buffer];
    const std::vector<NodeId>& writes = writes_[write.buffer];
    if (write.body != kNone || writes.size() > kMostWritesCompared) return true;
    if (buffer.role == Buffer::Role::Argument && request_.wanted[buffer.position]) return true;
    return std::ranges::any_of(writes, [&](NodeId earlier) {
      const Node& other = graph_.nodes[earlier];
      return earlier < id && active_.nodes[earlier] &&
             (other.body != kNone || !are_disjoint(other.map.source, write.map.source));
    });
  }

  void reverse_write(NodeId id) {
    const Node& node = graph_.nodes[id];
    if (!active_.buffers[node.buffer] || of_buffer(node.buffer).is_empty()) return;
    Adjoint& whole = of_buffer(node.buffer);
    const NodeId part = node.is_scatter()
                            ? whole.take_out_scattered(out_.renamed(node, copies_))
                            : whole.take_out(out_.renamed(node.map), replaces_active_elements(id));
    if (active_.nodes[id]) of_node(node.operands[0]).add(part);
  }

  void reverse_loop(int index) {
    const Body& body = graph_.bodies[index];
    const int parent = graph_.parent_of(index);
    for (NodeId id = body.begin; id < body.end; ++id) {
      const Node& node = graph_.nodes[id];
      if (node.buffer != kNone && active_.buffers[node.buffer] &&
          graph_.buffers[node.buffer].body == parent) {
        of_buffer(node.buffer).move_to_memory();
      }
      for (const NodeId operand : node.operands) {
        const bool is_outer = graph_.nodes[operand].body == parent;
        if (is_outer && active_.nodes[id] && active_.nodes[operand]) {
          of_node(operand).move_to_memory();
        }
      }
    }
    const Size count = out_.renamed(body.count);
    out_.rename(body.start, count - 1 - out_.open_loop(count));
    recompute(index);
    reverse(body.begin, body.end, index);
    out_.close_loop();
  }

  /// The values of one turn of a loop.
  void recompute(int body) {
    for (NodeId id = graph_.bodies[body].begin; id < graph_.bodies[body].end; ++id) {
      const Node& node = graph_.nodes[id];
      if (node.body != body || is_in_rule_[id] || node.kind == NodeKind::Write ||
          node.kind == NodeKind::Chunks) {
        continue;
      }
      out_.location = node.location;
      copies_[id] =
          is_overwritten(id) ? out_.read(memories_[id], current_turn(node)) : add_copy(id);
    }
  }

  std::vector<int> add_gradients() {
    std::vector<int> targets;
    for (int at = 0; at < std::ssize(request_.wanted); ++at) {
      const int source = graph_.arguments[at].buffer;
      if (!request_.wanted[at] || of_buffer(source).is_empty()) continue;
      const Buffer& model = graph_.buffers[source];
      const NodeId total = of_buffer(source).total();
      const int result =
          out_.graph.add_buffer({Buffer::Role::Result, static_cast<int>(targets.size()),
                                 concat("gradient of ", model.name), model.dtype, model.shape});
      out_.write(result, out_.whole(result), total);
      targets.push_back(at);
    }
    return targets;
  }

  std::vector<bool> find_reads() const {
    std::vector<bool> reads(out_.graph.arguments.size());
    for (const Node& node : out_.graph.nodes) {
      if (node.kind != NodeKind::Read) continue;
      if (irregular_.contains(node.buffer)) refuse_irregular(node);
      const Buffer& buffer = out_.graph.buffers[node.buffer];
      if (buffer.role == Buffer::Role::Argument) reads[buffer.position] = true;
    }
    reads.resize(graph_.arguments.size());
    return reads;
  }

  [[noreturn]] void refuse_irregular(const Node& node) const {
    throw Error(ErrorKind::Compile,
                "cannot differentiate this loop: it reads an array that is overwritten later, and "
                "how much it reads depends on where a chunk starts",
                graph_.span(node.location),
                "Read a part of fixed size and mask it with lw.where, or use lw.no_grad().");
  }

  const Graph graph_;
  const Request& request_;
  const Activity active_;
  const std::vector<bool> is_in_rule_;
  GraphWriter out_;
  /// Each node's value in the new graph. Within a loop, it is that of the turn being written.
  std::vector<NodeId> copies_;
  std::vector<std::vector<NodeId>> writes_;
  std::vector<int> variables_;
  std::map<NodeId, int> memories_;
  std::set<int> irregular_;
  std::map<NodeId, Adjoint> by_node_;
  std::map<int, Adjoint> by_buffer_;
  /// Parts of the gradients of views and reads, which may be summed over batch axes already.
  std::map<NodeId, std::vector<NodeId>> summed_parts_;
};

}  // namespace

Backward differentiate(const Graph& graph, const Request& request) {
  for (std::size_t at = 0; at < request.wanted.size(); ++at) {
    const int buffer = graph.arguments[at].buffer;
    if (!request.wanted[at] || !ir::is_float8(graph.buffers[buffer].dtype)) continue;
    throw Error(
        ErrorKind::Compile,
        concat("'", graph.buffers[buffer].name, "' is ", ir::user_name(graph.buffers[buffer].dtype),
               ", which is too narrow for a gradient"),
        {}, "Detach it, or convert to it and back within one fused function.");
  }
  Graph simple = graph;
  for (const auto& [symbol, other] : request.equal_sizes) {
    substitute_sizes(simple, replacing(Size::symbol(symbol, false), Size::symbol(other, false)));
  }
  return Differentiator(batch_loops(std::move(simple)), request).run();
}

EqualSizes find_equal_sizes(const Graph& graph, const SymbolValues& symbols) {
  EqualSizes pairs;
  if (graph.loops.empty()) return pairs;
  std::map<std::int64_t, int> first_with_value;
  for (const Parameter& argument : graph.arguments) {
    for (const Size& size : argument.sizes) {
      if (argument.kind != Parameter::Kind::Tensor || size.atom() == nullptr) continue;
      if (size.atom()->kind != Atom::Kind::Symbol) continue;
      const int symbol = size.atom()->id;
      const int first = first_with_value.try_emplace(symbols[symbol], symbol).first->second;
      if (first != symbol) pairs.emplace_back(symbol, first);
    }
  }
  return pairs;
}

bool may_share_memory(const Graph& graph, int first, int second) {
  // Neither may be touched once the other has been written.
  const std::array buffers{graph.arguments[first].buffer, graph.arguments[second].buffer};
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& write = graph.nodes[id];
    if (write.kind != NodeKind::Write || std::ranges::count(buffers, write.buffer) == 0) continue;
    const int other = buffers[0] + buffers[1] - write.buffer;
    const auto later = std::span(graph.nodes).subspan(outermost_place(graph, id));
    return std::ranges::count(later, other, &Node::buffer) == 0;
  }
  return true;
}

}  // namespace lanewise::graph::gradients
