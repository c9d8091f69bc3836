#include "graph/graph.h"

#include <array>

#include "ir/label.h"
#include "support/text.h"

namespace lanewise::graph {
namespace {

constexpr std::array kKindNames{"constant", "scalar", "position", "read",   "view",  "",
                                "concat",   "take",   "reduce",   "matmul", "write", "chunks"};
constexpr std::array kReductionNames{"sum", "max", "min", "argmax", "argmin"};

std::string describe(const Graph& graph, const Node& node) {
  std::string text = kKindNames.at(static_cast<std::size_t>(node.kind));
  if (node.kind == NodeKind::Elementwise) text = ir::info(node.opcode).mnemonic;
  if (node.kind == NodeKind::Reduce) text = name_of(node.reduction);
  if (node.kind == NodeKind::Constant) text += concat(' ', node.bits);
  if (node.argument != kNone) text += concat(' ', graph.arguments[node.argument].name);
  if (node.buffer != kNone) text += concat(' ', graph.buffers[node.buffer].name);
  for (const NodeId operand : node.operands) text += concat(" %", operand);
  if (!node.map.source.empty()) text += concat(" at ", to_string(node.map.source));
  for (const int axis : node.axes) text += concat(" axis ", axis);
  if (node.is_along) text += " along";
  if (node.has_rule) text += " with a rule";
  if (node.kind != NodeKind::Chunks) {
    return concat(text, " : ", ir::mnemonic(node.dtype), to_string(node.shape));
  }
  const Loop& loop = graph.loops[node.loop];
  text += concat(' ', to_string(Index{loop.start, loop.stop}));
  for (const int index : loop.bodies) {
    const Body& body = graph.bodies[index];
    text += concat(", ", body.size, " at ", to_string(body.start), " from %", body.begin);
  }
  return text;
}

}  // namespace

SourceSpan Graph::span(ir::Location location) const {
  if (location.line == 0) return {};
  return {ir::path_in(files[location.file]), location.line, location.column, location.end_column};
}

int Graph::add_buffer(Buffer buffer) {
  const int number = static_cast<int>(buffers.size());
  if (buffer.role == Buffer::Role::Variable) buffer.name = concat("variable", number);
  if (buffer.role == Buffer::Role::Result) results.push_back(number);
  buffers.push_back(std::move(buffer));
  return number;
}

Node Graph::write(int buffer, const IndexMap& map, NodeId value) const {
  return {.kind = NodeKind::Write,
          .dtype = buffers[buffer].dtype,
          .shape = map.shape,
          .operands = {value},
          .map = map,
          .buffer = buffer};
}

Node Graph::scatter(int buffer, const IndexMap& map, int axis, NodeId indices, NodeId value) const {
  Node node = write(buffer, map, value);
  node.shape[axis] = 1;
  node.axes = {axis};
  node.operands.push_back(indices);
  return node;
}

bool Graph::is_within(int body, int outer) const {
  while (body != outer && body != kNone) body = parent_of(body);
  return body == outer;
}

std::string_view name_of(Reduction reduction) {
  return kReductionNames.at(static_cast<std::size_t>(reduction));
}

bool holds(Relation relation, std::int64_t left, std::int64_t right) {
  switch (relation) {
    case Relation::Equal: return left == right;
    case Relation::NotEqual: return left != right;
    case Relation::Less: return left < right;
    case Relation::LessEqual: break;
  }
  return left <= right;
}

void keep_nodes(Graph& graph, const std::vector<bool>& is_live) {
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

void substitute_sizes(Graph& graph, const Replacer& replace) {
  const auto update = [&](auto&... sizes) { ((sizes = substitute(sizes, replace)), ...); };
  for (Buffer& buffer : graph.buffers) update(buffer.shape);
  for (Node& node : graph.nodes) update(node.shape, node.map.shape, node.map.source);
  for (Loop& loop : graph.loops) update(loop.start, loop.stop);
  for (Body& body : graph.bodies) update(body.first, body.count);
  for (Window& window : graph.windows) update(window.begin, window.end, window.extent);
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    for (int body = node.body; body != kNone; body = graph.parent_of(body)) {
      text += "  ";
    }
    text += concat('%', id, " = ", describe(graph, node), '\n');
  }
  return text;
}

}  // namespace lanewise::graph
