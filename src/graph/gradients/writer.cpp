#include "graph/gradients/writer.h"

#include <algorithm>

#include "graph/type_rules.h"
#include "ir/constant.h"
#include "support/text.h"

namespace lanewise::array::gradients {

Writer::Writer(const Graph& model)
    : graph{.name = model.name,
            .math = model.math,
            .files = model.files,
            .arguments = model.arguments,
            .buffers = model.buffers,
            .results = model.results,
            .symbol_count = model.symbol_count} {}

NodeId Writer::add(Node node) {
  node.body = body;
  node.location = location;
  graph.nodes.push_back(std::move(node));
  return static_cast<NodeId>(graph.nodes.size()) - 1;
}

NodeId Writer::constant(ir::Scalar dtype, const Shape& shape, double value) {
  const ir::Scalar type = computed_as(dtype);
  const std::uint64_t bits = ir::is_float(type)
                                 ? ir::float_to_bits(type, value)
                                 : static_cast<std::uint64_t>(static_cast<std::int64_t>(value));
  const NodeId number = add({.kind = NodeKind::Constant, .dtype = type, .bits = bits});
  return view(number, {shape, {}});
}

NodeId Writer::positions(const Shape& shape, int axis) {
  IndexMap map{shape, {}};
  map.source = {map.coordinate(axis)};
  return add({.kind = NodeKind::Position, .dtype = ir::Scalar::Int64, .shape = shape, .map = map});
}

NodeId Writer::apply(ir::Opcode opcode, std::vector<NodeId> operands) {
  const Node& last = graph.nodes[operands.back()];
  const bool compares = ir::info(opcode).form == ir::Form::Compare;
  return add({.kind = NodeKind::Elementwise,
              .dtype = compares ? ir::Scalar::Bool : computed_as(last.dtype),
              .shape = last.shape,
              .operands = std::move(operands),
              .opcode = opcode});
}

NodeId Writer::cast(NodeId value, ir::Scalar dtype) {
  if (computed_as(graph.nodes[value].dtype) == dtype) return value;
  const NodeId converted = apply(ir::Opcode::Cast, {value});
  graph.nodes[converted].dtype = dtype;
  return converted;
}

NodeId Writer::view(NodeId value, const IndexMap& map) {
  const Node& source = graph.nodes[value];
  if (source.shape == map.shape && map == IndexMap::identity(map.shape)) return value;
  return add({.kind = NodeKind::View,
              .dtype = source.dtype,
              .shape = map.shape,
              .operands = {value},
              .map = map});
}

NodeId Writer::reshape(NodeId value, const Shape& shape) {
  return view(value, reshape_map(graph.nodes[value].shape, shape));
}

NodeId Writer::permute(NodeId value, const std::vector<int>& order) {
  IndexMap map{{}, Index(order.size())};
  for (const int axis : order) {
    map.shape.push_back(graph.nodes[value].shape[axis]);
    map.source[axis] = map.coordinate(map.shape.size() - 1);
  }
  return view(value, map);
}

NodeId Writer::spread(NodeId value, const Shape& shape, const std::vector<int>& axes) {
  return view(value, without_axes(shape, axes));
}

NodeId Writer::sum(NodeId value, const std::vector<int>& axes) {
  if (axes.empty()) return value;
  const Node& source = graph.nodes[value];
  Shape shape;
  for (int axis = 0; axis < std::ssize(source.shape); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) shape.push_back(source.shape[axis]);
  }
  return add({.kind = NodeKind::Reduce,
              .dtype = computed_as(source.dtype),
              .shape = shape,
              .operands = {value},
              .axes = axes});
}

NodeId Writer::matmul(NodeId left, NodeId right) {
  Shape shape = graph.nodes[left].shape;
  shape.back() = graph.nodes[right].shape.back();
  return add({.kind = NodeKind::Matmul,
              .dtype = computed_as(graph.nodes[left].dtype),
              .shape = shape,
              .operands = {left, right}});
}

int Writer::add_variable(ir::Scalar dtype, const Shape& shape, int owner) {
  const int buffer = static_cast<int>(graph.buffers.size());
  graph.buffers.push_back(
      {.name = concat("variable", buffer), .dtype = dtype, .shape = shape, .body = owner});
  return buffer;
}

NodeId Writer::read(int buffer, const IndexMap& map) {
  return add({.kind = NodeKind::Read,
              .dtype = graph.buffers[buffer].dtype,
              .shape = map.shape,
              .map = map,
              .buffer = buffer});
}

void Writer::write(int buffer, const IndexMap& map, NodeId value) {
  add({.kind = NodeKind::Write,
       .dtype = graph.buffers[buffer].dtype,
       .shape = map.shape,
       .operands = {value},
       .map = map,
       .buffer = buffer});
}

array::Size Writer::open_loop(const array::Size& count) {
  const int loop = static_cast<int>(graph.loops.size());
  const NodeId begin = add({.kind = NodeKind::Chunks, .loop = loop}) + 1;
  const int inner = static_cast<int>(graph.bodies.size());
  array::Size start = array::Size::symbol(graph.symbol_count++, false);
  graph.loops.push_back({body, 0, count, {inner}});
  graph.bodies.push_back({.loop = loop, .start = start, .count = count, .begin = begin});
  body = inner;
  return start;
}

void Writer::close_loop() {
  graph.bodies[body].end = static_cast<NodeId>(graph.nodes.size());
  body = graph.loops[graph.bodies[body].loop].parent;
}

void Writer::rename(const array::Size& symbol, const array::Size& value) {
  names_[symbol.atom()->id] = value;
}

array::Size Writer::renamed(const array::Size& size) const {
  if (names_.empty()) return size;
  return substitute(size, [&](const Atom& atom) -> std::optional<array::Size> {
    const auto name = names_.find(atom.id);
    if (atom.kind != Atom::Kind::Symbol || name == names_.end()) return std::nullopt;
    return name->second;
  });
}

Shape Writer::renamed(const Shape& shape) const {
  Shape result;
  for (const array::Size& size : shape) result.push_back(renamed(size));
  return result;
}

IndexMap Writer::renamed(const IndexMap& map) const {
  return {renamed(map.shape), renamed(map.source)};
}

Node Writer::renamed(Node node, const std::vector<NodeId>& copies) const {
  node.shape = renamed(node.shape);
  node.map = renamed(node.map);
  for (NodeId& operand : node.operands) operand = copies[operand];
  return node;
}

IndexMap without_axes(const Shape& shape, const std::vector<int>& axes) {
  IndexMap map{shape, {}};
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) map.source.push_back(map.coordinate(axis));
  }
  return map;
}

bool moves_along(const IndexMap& map, std::size_t axis) {
  const array::Size coordinate = map.coordinate(axis);
  return coordinate.atom() != nullptr && mentions(map.source, coordinate);
}

}  // namespace lanewise::array::gradients
