// Where arrays come from: arguments and constants.
#include <bit>

#include "graph/builder/state.h"

namespace lanewise::graph::builder {
namespace {

using ir::Scalar;
using Origin = SymbolFacts::Origin;

Array weakened(Array array) {
  array.weak = true;
  return array;
}

}  // namespace

Array GraphBuilder::tensor_argument(std::string name, Scalar dtype, const std::vector<Axis>& axes,
                                    bool contiguous) {
  State& self = state();
  Shape shape;
  for (const auto& [size, kind] : axes) {
    const Origin origin = kind == Axis::Kind::Dynamic ? Origin::Dynamic : Origin::Automatic;
    shape.push_back(kind == Axis::Kind::Static ? size : self.new_symbol({origin}, size, false));
  }
  self.check_shape(shape, name);
  const int buffer = static_cast<int>(self.graph.buffers.size());
  const int position = static_cast<int>(self.graph.arguments.size());
  self.graph.buffers.push_back({Buffer::Role::Argument, position, name, dtype, shape, contiguous});
  self.graph.arguments.push_back({Parameter::Kind::Tensor, std::move(name), buffer, shape});
  self.storages.push_back({.buffer = buffer});
  return {static_cast<int>(self.storages.size()) - 1, IndexMap::identity(shape), dtype};
}

Size GraphBuilder::integer_argument(std::string name, std::int64_t example) {
  const Size symbol = state().new_symbol({Origin::Integer}, example, true);
  state().graph.arguments.push_back({Parameter::Kind::Integer, std::move(name), kNone, {symbol}});
  return symbol;
}

Array GraphBuilder::float_argument(std::string name) {
  State& self = state();
  Node node{.kind = NodeKind::Scalar, .dtype = Scalar::Float64};
  node.argument = static_cast<int>(self.graph.arguments.size());
  self.graph.arguments.push_back({Parameter::Kind::Float, std::move(name)});
  Array array = weakened(self.add_array(std::move(node)));
  self.storages[array.storage].body = kNone;
  return array;
}

Array GraphBuilder::constant(Scalar dtype, std::uint64_t bits) {
  return state().add_array({.kind = NodeKind::Constant, .dtype = dtype, .bits = bits});
}

Array GraphBuilder::boolean(bool value) {
  return weakened(constant(Scalar::Bool, value ? 1 : 0));
}

Array GraphBuilder::floating(double value) {
  return weakened(constant(Scalar::Float64, std::bit_cast<std::uint64_t>(value)));
}

Array GraphBuilder::integer(const Size& value) {
  if (value.constant()) {
    return weakened(constant(Scalar::Int64, static_cast<std::uint64_t>(value.offset())));
  }
  state().body_of(value);
  const Node node{.kind = NodeKind::Position, .dtype = Scalar::Int64, .map = {{}, {value}}};
  return weakened(state().add_array(node));
}

Array GraphBuilder::full(const Shape& shape, const Array& value, Scalar dtype) {
  State& self = state();
  self.check_shape(shape, "full");
  return self.array_of(self.value(broadcast_to(astype(value, dtype), shape)), {dtype});
}

Array GraphBuilder::arange(const Size& length) {
  const Shape shape{length};
  state().check_shape(shape, "arange");
  Node node{.kind = NodeKind::Position, .dtype = Scalar::Int64, .shape = shape};
  node.map = IndexMap::identity(shape);
  return state().add_array(std::move(node));
}

}  // namespace lanewise::graph::builder
