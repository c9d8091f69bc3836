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

Array GraphBuilder::take(const Array& array, const Array& indices, int axis) {
  State& self = state();
  axis = self.normalize_axis(axis, array.shape(), "take");
  if (!ir::is_integer(indices.dtype)) {
    self.fail_type(
        lanewise::concat("take needs integer indices, not ", ir::user_name(indices.dtype)));
  }
  Node node{.kind = NodeKind::Take, .dtype = array.dtype, .shape = array.shape(), .axes = {axis}};
  node.shape.insert(node.shape.erase(node.shape.begin() + axis), indices.shape().begin(),
                    indices.shape().end());
  self.check_shape(Shape(node.shape.size()), "take");
  // The largest UInt64s must not turn negative, and so count from the end.
  const Array limited = indices.dtype == ir::Scalar::UInt64
                            ? apply(ir::Opcode::Min, {indices, integer(INT64_MAX)})
                            : indices;
  node.operands = {self.value(array), self.value(self.convert(limited, ir::Scalar::Int64))};
  return self.add_array(std::move(node));
}

}  // namespace lanewise::graph::builder
