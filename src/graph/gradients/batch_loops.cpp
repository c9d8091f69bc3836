#include "graph/gradients/batch_loops.h"

#include <algorithm>

#include "graph/chunk_loops.h"
#include "graph/gradients/writer.h"

namespace lanewise::graph::gradients {
namespace {

Shape behind(const Size& first, Shape shape) {
  shape.insert(shape.begin(), first);
  return shape;
}

bool takes_slices(const Node& node) {
  return node.kind == NodeKind::Take && !node.is_along;
}

class Batcher {
 public:
  explicit Batcher(Graph graph)
      : graph_(std::move(graph)),
        modes_(plan_chunk_loops(graph_, {})),
        out_(graph_),
        copies_(graph_.nodes.size(), kNone),
        varies_(graph_.nodes.size()) {}

  Graph run() {
    // Those of bodies that never run stay like this.
    for (Buffer& buffer : out_.graph.buffers) {
      if (buffer.body != kNone) buffer = {.name = buffer.name, .dtype = buffer.dtype};
    }
    copy(0, static_cast<NodeId>(graph_.nodes.size()), kNone);
    return std::move(out_.graph);
  }

 private:
  void copy(NodeId begin, NodeId end, int body) {
    for (NodeId id = begin; id < end; ++id) {
      const Node& node = graph_.nodes[id];
      if (node.body != body) continue;
      out_.location = node.location;
      if (node.kind != NodeKind::Chunks) {
        copies_[id] = out_.add(out_.renamed(node, copies_));
        continue;
      }
      for (const int inner : graph_.loops[node.loop].bodies) {
        if (modes_[inner] == BodyMode::Skipped) continue;
        if (modes_[inner] == BodyMode::Batched && can_batch(inner)) {
          batch(inner);
        } else {
          keep_loop(inner);
        }
      }
    }
  }

  void keep_loop(int index) {
    const Body& body = graph_.bodies[index];
    // Within the loop that stays, an inner one counts these as shared.
    std::fill(varies_.begin() + body.begin, varies_.begin() + body.end, false);
    const Size turn = out_.open_loop(out_.renamed(body.count));
    out_.rename(body.start, out_.renamed(body.first) + turn * body.size);
    adopt_variables(index, std::nullopt);
    copy(body.begin, body.end, index);
    out_.close_loop();
  }

  void adopt_variables(int body, const std::optional<Size>& count) {
    for (std::size_t at = 0; at < graph_.buffers.size(); ++at) {
      if (graph_.buffers[at].body != body) continue;
      const Shape shape = out_.renamed(graph_.buffers[at].shape);
      out_.graph.buffers[at].shape = count ? behind(*count, shape) : shape;
      out_.graph.buffers[at].body = out_.body;
    }
  }

  bool is_local(const Node& node, int body) const {
    return node.buffer != kNone && graph_.buffers[node.buffer].body == body;
  }

  /// It also finds which nodes differ from chunk to chunk.
  bool can_batch(int index) {
    const Body& body = graph_.bodies[index];
    // What all chunks share is reached even if there are none, and then its window is unchecked.
    const auto is_shared = [&](const Window& window) {
      return window.body == index && !mentions(window.begin, body.start);
    };
    if (std::ranges::any_of(graph_.windows, is_shared)) return false;
    for (NodeId id = body.begin; id < body.end; ++id) {
      const Node& node = graph_.nodes[id];
      const auto varies = [&](NodeId operand) -> bool { return varies_[operand]; };
      if (node.kind == NodeKind::Chunks || node.has_rule) return false;
      if (takes_slices(node) && std::ranges::all_of(node.operands, varies)) return false;
      varies_[id] = node.kind == NodeKind::Write || is_local(node, index) ||
                    mentions(node.map.source, body.start) ||
                    std::ranges::any_of(node.operands, varies);
    }
    return true;
  }

  void batch(int index) {
    const Body& body = graph_.bodies[index];
    const Size count = out_.renamed(body.count);
    adopt_variables(index, count);
    for (NodeId id = body.begin; id < body.end; ++id) {
      const Node& node = graph_.nodes[id];
      out_.location = node.location;
      copies_[id] =
          varies_[id] ? add_batched(node, index, count) : out_.add(out_.renamed(node, copies_));
    }
  }

  NodeId add_batched(const Node& model, int index, const Size& count) {
    Node node = out_.renamed(model, copies_);
    if (takes_slices(node)) return add_batched_take(model, std::move(node), count);
    node.shape = behind(count, node.shape);
    for (int& axis : node.axes) ++axis;
    const bool has_map =
        node.buffer != kNone || node.kind == NodeKind::View || node.kind == NodeKind::Position;
    if (has_map) {
      const Body& body = graph_.bodies[index];
      const Size chunk = IndexMap::identity(node.shape).source[0];
      const Size start = out_.renamed(body.first) + chunk * body.size;
      node.map = node.map.then(without_axes(behind(count, node.map.shape), {0}));
      node.map.source = substitute(node.map.source, replacing(body.start, start));
      if (is_local(model, index) || (node.kind == NodeKind::View && varies_[model.operands[0]])) {
        node.map.source = behind(chunk, node.map.source);
      }
    }
    for (std::size_t at = 0; at < node.operands.size() && node.kind != NodeKind::View; ++at) {
      if (varies_[model.operands[at]]) continue;
      NodeId& operand = node.operands[at];
      operand = out_.spread(operand, behind(count, out_[operand].shape), {0});
    }
    return out_.add(std::move(node));
  }

  NodeId add_batched_take(const Node& model, Node node, const Size& count) {
    if (varies_[model.operands[0]]) {
      node.shape = behind(count, node.shape);
      ++node.axes[0];
      return out_.add(std::move(node));
    }
    const int axis = node.axes[0];
    node.shape.insert(node.shape.begin() + axis, count);
    std::vector<int> order{axis};
    for (int other = 0; other < std::ssize(node.shape); ++other) {
      if (other != axis) order.push_back(other);
    }
    return out_.permute(out_.add(std::move(node)), order);
  }

  Graph graph_;
  std::vector<BodyMode> modes_;
  GraphWriter out_;
  std::vector<NodeId> copies_;
  std::vector<bool> varies_;
};

}  // namespace

Graph batch_loops(Graph graph) {
  return Batcher(std::move(graph)).run();
}

}  // namespace lanewise::graph::gradients
