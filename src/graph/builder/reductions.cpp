// Reductions and matrix products.
#include <algorithm>
#include <limits>
#include <numeric>

#include "graph/builder/state.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::graph::builder {
namespace {

using State = GraphBuilder::State;
using ir::Opcode;
using ir::Scalar;

/// The axes of a reduction, and the shapes that follow from them.
struct ReducedAxes {
  ReducedAxes(const State& state, const Shape& shape, const Axes& given, std::string_view name)
      : axes(shape.size()) {
    std::iota(axes.begin(), axes.end(), 0);
    if (given) axes = *given;
    for (int& axis : axes) axis = state.normalize_axis(axis, shape, name);
    std::ranges::sort(axes);
    if (const auto twice = std::ranges::adjacent_find(axes); twice != axes.end()) {
      state.fail_value(concat(name, ": axis ", *twice, " is named twice"));
    }
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const bool is_reduced = std::ranges::binary_search(axes, axis);
      if (!is_reduced) dropped.push_back(shape[axis]);
      kept.push_back(is_reduced ? 1 : shape[axis]);
      reduced.push_back(is_reduced ? shape[axis] : 1);
    }
  }

  std::vector<int> axes;
  Shape dropped;  ///< The result's, without the axes.
  Shape kept;     ///< The result's, with a 1 for each.
  Shape reduced;  ///< A 1 for each of the others.
};

void require_elements(State& state, const Array& array, const Size& count, std::string_view name) {
  if (state.body_of(count) != kNone) {
    state.require_window(0, 1, count, concat("the axes that ", name, " reduces"));
  } else if (state.decide(Relation::Equal, count, 0)) {
    state.fail_value(concat(name, ": an array of shape ", state.text(array.shape()),
                            " has no elements along the axes to reduce"));
  }
}

/// The least position of the extreme. Two plain reductions vectorise and split, as a pair does not.
Array locate_extreme(GraphBuilder& build, Reduction extreme, const Array& array,
                     const ReducedAxes& over, bool keep_axes) {
  Array is_extreme =
      build.apply(Opcode::Eq, {array, build.reduce(extreme, array, over.axes, true)});
  if (ir::is_float(array.dtype)) {
    is_extreme = build.apply(Opcode::Or, {is_extreme, build.apply(Opcode::Ne, {array, array})});
  }
  const Array positions = build.reshape(build.arange(product(over.reduced)), over.reduced);
  const Array nowhere = build.integer(std::numeric_limits<std::int64_t>::max());
  return build.reduce(Reduction::Min, build.apply(Opcode::Select, {is_extreme, positions, nowhere}),
                      over.axes, keep_axes);
}

Array as_floats(State& state, const Array& array) {
  const Scalar dtype = settled(type_of(array));
  return state.convert(array, ir::is_float(dtype) ? for_arithmetic(dtype) : Scalar::Float64);
}

/// A product of bools counts the pairs that are both true.
Scalar product_type(Scalar dtype) {
  return dtype == Scalar::Bool ? Scalar::Int64 : dtype;
}

}  // namespace

Array GraphBuilder::reduce(Reduction reduction, const Array& array, const Axes& axes,
                           bool keep_axes) {
  State& self = state();
  const ReducedAxes over(self, array.shape(), axes, name_of(reduction));
  if (reduction != Reduction::Sum) {
    require_elements(self, array, product(over.reduced), name_of(reduction));
  }
  if (reduction == Reduction::ArgMax || reduction == Reduction::ArgMin) {
    const Reduction extreme = reduction == Reduction::ArgMax ? Reduction::Max : Reduction::Min;
    return locate_extreme(*this, extreme, array, over, keep_axes);
  }
  Node node{.kind = NodeKind::Reduce, .dtype = settled(type_of(array)), .shape = over.dropped};
  if (reduction == Reduction::Sum) node.dtype = sum_type(node.dtype);
  node.operands = {self.value(self.convert(array, node.dtype))};
  node.reduction = reduction;
  node.axes = over.axes;
  Array result = self.add_array(std::move(node));
  return keep_axes ? self.view(result, without_axes(over.kept, over.axes)) : result;
}

Array GraphBuilder::mean(const Array& array, const Axes& axes, bool keep_axes) {
  const ReducedAxes over(state(), array.shape(), axes, "mean");
  const Array sum = reduce(Reduction::Sum, as_floats(state(), array), over.axes, keep_axes);
  return apply(Opcode::Div, {sum, integer(product(over.reduced))});
}

Array GraphBuilder::variance(const Array& array, const Axes& axes, bool keep_axes,
                             double correction) {
  const ReducedAxes over(state(), array.shape(), axes, "var");
  const Array values = as_floats(state(), array);
  const Array deviations = apply(Opcode::Sub, {values, mean(values, over.axes, true)});
  const Array squares = apply(Opcode::Mul, {deviations, deviations});
  const Array freedom = apply(Opcode::Sub, {integer(product(over.reduced)), floating(correction)});
  return apply(Opcode::Div, {reduce(Reduction::Sum, squares, over.axes, keep_axes),
                             apply(Opcode::Max, {freedom, floating(0)})});
}

Array GraphBuilder::matmul(const Array& left, const Array& right) {
  State& self = state();
  const auto refuse = [&](const std::string& reason) {
    self.fail_value(lanewise::concat("matmul: the shapes ", self.text(left.shape()), " and ",
                                     self.text(right.shape()), " do not match: ", reason));
  };
  if (left.rank() == 0 || right.rank() == 0) refuse("each needs at least one axis");
  const Subscript whole;
  const Subscript added{Subscript::Kind::NewAxis};
  const Array a = left.rank() == 1 ? subscript(left, {added, whole}) : left;
  const Array b = right.rank() == 1 ? subscript(right, {whole, added}) : right;
  const Size rows = a.shape()[a.rank() - 2];
  const Size columns = b.shape().back();
  const Size other_depth = b.shape()[b.rank() - 2];
  const Size depth = other_depth.constant() ? other_depth : a.shape().back();
  if (!self.agree(a.shape().back(), other_depth)) {
    refuse(lanewise::concat(example(a.shape().back()), " columns meet ", example(other_depth),
                            " rows"));
  }
  const std::optional<Shape> batch = self.broadcast_shapes(
      {a.shape().begin(), a.shape().end() - 2}, {b.shape().begin(), b.shape().end() - 2});
  if (!batch) refuse("their batch axes do not broadcast together");
  const auto batched = [&](const Size& height, const Size& width) {
    return chained(*batch, {height, width});
  };

  const Scalar dtype = for_arithmetic(promote(type_of(left), type_of(right)).dtype);
  Node node{.kind = NodeKind::Matmul, .dtype = product_type(dtype)};
  node.shape = batched(rows, columns);
  // Rounded as the plain function has them, BFloat16 operands suit a processor's own instruction.
  const bool rounds = dtype == Scalar::BFloat16 && self.graph.math == ir::MathMode::Fast;
  const auto operand = [&](const Array& array, const Shape& shape) {
    const Array source = rounds ? self.rounded(array) : array;
    return self.value(broadcast_to(self.convert(source, node.dtype), shape));
  };
  node.operands = {operand(a, batched(rows, depth)), operand(b, batched(depth, columns))};
  const Subscript first{Subscript::Kind::Element, 0};
  return subscript(self.convert(self.add_array(std::move(node)), dtype),
                   {{Subscript::Kind::Ellipsis},
                    left.rank() == 1 ? first : whole,
                    right.rank() == 1 ? first : whole});
}

}  // namespace lanewise::graph::builder
