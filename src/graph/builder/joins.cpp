// Operations that pick each element from one of several places.
#include "graph/builder/state.h"
#include "support/text.h"

namespace lanewise::graph::builder {

Array GraphBuilder::concat(const std::vector<Array>& arrays, int axis) {
  State& self = state();
  if (arrays.empty()) self.fail_value("concat needs at least one array");
  const Shape& first = arrays[0].shape();
  axis = self.normalize_axis(axis, first, "concat");
  Node node{.kind = NodeKind::Concat, .shape = first, .axes = {axis}};
  node.shape[axis] = 0;
  ElementType type = type_of(arrays[0]);
  for (const Array& array : arrays) {
    bool fits = array.shape().size() == first.size();
    for (int other = 0; fits && other < array.rank(); ++other) {
      fits = other == axis || self.agree(array.shape()[other], first[other]);
    }
    if (!fits) {
      self.fail_value(lanewise::concat("concat: the shapes ", self.text(first), " and ",
                                       self.text(array.shape()), " may differ only along axis ",
                                       axis));
    }
    node.shape[axis] = node.shape[axis] + array.shape()[axis];
    type = promote(type, type_of(array));
  }
  node.dtype = settled(type);
  for (const Array& array : arrays) {
    node.operands.push_back(self.value(self.convert(array, node.dtype)));
  }
  return self.add_array(std::move(node));
}

Array GraphBuilder::as_indices(const Array& indices) {
  if (!ir::is_integer(indices.dtype)) {
    state().fail_type(
        lanewise::concat("take needs integer indices, not ", ir::user_name(indices.dtype)));
  }
  // The largest UInt64s must not turn negative, and so count from the end.
  const Array limited = indices.dtype == ir::Scalar::UInt64
                            ? apply(ir::Opcode::Min, {indices, integer(INT64_MAX)})
                            : indices;
  return state().convert(limited, ir::Scalar::Int64);
}

Array GraphBuilder::take(const Array& array, const Array& indices, int axis) {
  State& self = state();
  axis = self.normalize_axis(axis, array.shape(), "take");
  const Array positions = as_indices(indices);
  Node node{.kind = NodeKind::Take, .dtype = array.dtype, .shape = array.shape(), .axes = {axis}};
  node.shape.insert(node.shape.erase(node.shape.begin() + axis), indices.shape().begin(),
                    indices.shape().end());
  self.check_shape(Shape(node.shape.size()), "take");
  node.operands = {self.value(array), self.value(positions)};
  return self.add_array(std::move(node));
}

Array GraphBuilder::take_along(const Array& array, const Array& indices, int axis) {
  State& self = state();
  axis = self.normalize_axis(axis, array.shape(), "take_along_axis");
  const Array positions = as_indices(indices);
  std::optional<Shape> shape;
  if (indices.rank() == array.rank()) {
    Shape lines = array.shape();
    lines[axis] = 1;
    shape = self.broadcast_shapes(lines, indices.shape());
  }
  if (!shape) {
    self.fail_value(lanewise::concat("take_along_axis: the shapes ", self.text(array.shape()),
                                     " and ", self.text(indices.shape()),
                                     " must have one rank, and broadcast but for axis ", axis));
  }
  Node node{.kind = NodeKind::Take, .dtype = array.dtype, .shape = *shape, .axes = {axis}};
  node.is_along = true;
  (*shape)[axis] = array.shape()[axis];
  const NodeId places = self.value(broadcast_to(positions, node.shape));
  node.operands = {self.value(broadcast_to(array, *shape)), places};
  return self.add_array(std::move(node));
}

}  // namespace lanewise::graph::builder
