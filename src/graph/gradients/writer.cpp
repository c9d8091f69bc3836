#include "graph/gradients/writer.h"

#include <algorithm>

#include "graph/type_rules.h"
#include "ir/constant.h"

namespace lanewise::graph::gradients {

GraphWriter::GraphWriter(const Graph& model)
    : graph{.name = model.name,
            .math = model.math,
            .files = model.files,
            .messages = model.messages,
            .arguments = model.arguments,
            .buffers = model.buffers,
            .results = model.results,
            .symbol_count = model.symbol_count} {}

NodeId GraphWriter::add(Node node) {
  node.body = body;
  node.location = location;
  graph.nodes.push_back(std::move(node));
  return static_cast<NodeId>(graph.nodes.size()) - 1;
}

NodeId GraphWriter::constant(ir::Scalar dtype, const Shape& shape, double value) {
  const ir::Scalar type = computed_as(dtype);
  const std::uint64_t bits = ir::is_float(type)
                                 ? ir::float_to_bits(type, value)
                                 : static_cast<std::uint64_t>(static_cast<std::int64_t>(value));
  const NodeId number = add({.kind = NodeKind::Constant, .dtype = type, .bits = bits});
  return view(number, {shape, {}});
}

NodeId GraphWriter::positions(const Shape& shape, int axis) {
  IndexMap map{shape, {}};
  map.source = {map.coordinate(axis)};
  return add({.kind = NodeKind::Position, .dtype = ir::Scalar::Int64, .shape = shape, .map = map});
}

NodeId GraphWriter::apply(ir::Opcode opcode, std::vector<NodeId> operands) {
  const Node& last = graph.nodes[operands.back()];
  const bool compares = ir::info(opcode).form == ir::Form::Compare;
  return add({.kind = NodeKind::Elementwise,
              .dtype = compares ? ir::Scalar::Bool : computed_as(last.dtype),
              .shape = last.shape,
              .operands = std::move(operands),
              .opcode = opcode});
}

NodeId GraphWriter::cast(NodeId value, ir::Scalar dtype) {
  if (computed_as(graph.nodes[value].dtype) == dtype) return value;
  const NodeId converted = apply(ir::Opcode::Cast, {value});
  graph.nodes[converted].dtype = dtype;
  return converted;
}

NodeId GraphWriter::view(NodeId value, const IndexMap& map) {
  const Node& source = graph.nodes[value];
  if (source.shape == map.shape && map == IndexMap::identity(map.shape)) return value;
  return add({.kind = NodeKind::View,
              .dtype = source.dtype,
              .shape = map.shape,
              .operands = {value},
              .map = map});
}

NodeId GraphWriter::reshape(NodeId value, const Shape& shape) {
  return view(value, reshape_map(graph.nodes[value].shape, shape));
}

NodeId GraphWriter::permute(NodeId value, const std::vector<int>& order) {
  return view(value, permute_map(graph.nodes[value].shape, order));
}

NodeId GraphWriter::spread(NodeId value, const Shape& shape, const std::vector<int>& axes) {
  return view(value, without_axes(shape, axes));
}

NodeId GraphWriter::sum(NodeId value, const std::vector<int>& axes) {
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

NodeId GraphWriter::matmul(NodeId left, NodeId right) {
  Shape shape = graph.nodes[left].shape;
  shape.back() = graph.nodes[right].shape.back();
  return add({.kind = NodeKind::Matmul,
              .dtype = computed_as(graph.nodes[left].dtype),
              .shape = shape,
              .operands = {left, right}});
}

int GraphWriter::add_variable(ir::Scalar dtype, const Shape& shape, int owner) {
  return graph.add_buffer({.dtype = dtype, .shape = shape, .body = owner});
}

NodeId GraphWriter::read(int buffer, const IndexMap& map) {
  return add({.kind = NodeKind::Read,
              .dtype = graph.buffers[buffer].dtype,
              .shape = map.shape,
              .map = map,
              .buffer = buffer});
}

void GraphWriter::write(int buffer, const IndexMap& map, NodeId value) {
  add(graph.write(buffer, map, value));
}

NodeId GraphWriter::take_along(NodeId source, int axis, NodeId indices) {
  return add({.kind = NodeKind::Take,
              .dtype = graph.nodes[source].dtype,
              .shape = graph.nodes[indices].shape,
              .operands = {source, indices},
              .axes = {axis},
              .is_along = true});
}

graph::Size GraphWriter::open_loop(const graph::Size& count) {
  const int loop = static_cast<int>(graph.loops.size());
  const NodeId begin = add({.kind = NodeKind::Chunks, .loop = loop}) + 1;
  const int inner = static_cast<int>(graph.bodies.size());
  graph::Size start = graph::Size::symbol(graph.symbol_count++, false);
  graph.loops.push_back({body, 0, count, {inner}});
  graph.bodies.push_back({.loop = loop, .start = start, .count = count, .begin = begin});
  body = inner;
  return start;
}

void GraphWriter::close_loop() {
  graph.bodies[body].end = static_cast<NodeId>(graph.nodes.size());
  body = graph.parent_of(body);
}

void GraphWriter::rename(const graph::Size& symbol, const graph::Size& value) {
  names_[symbol.atom()->id] = value;
}

graph::Size GraphWriter::renamed(const graph::Size& size) const {
  return names_.empty() ? size : substitute(size, replacing_symbols(names_));
}

Shape GraphWriter::renamed(const Shape& shape) const {
  return names_.empty() ? shape : substitute(shape, replacing_symbols(names_));
}

IndexMap GraphWriter::renamed(const IndexMap& map) const {
  return {renamed(map.shape), renamed(map.source)};
}

Node GraphWriter::renamed(Node node, const std::vector<NodeId>& copies) const {
  node.shape = renamed(node.shape);
  node.map = renamed(node.map);
  for (NodeId& operand : node.operands) operand = copies[operand];
  return node;
}

}  // namespace lanewise::graph::gradients
