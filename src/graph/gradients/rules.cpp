#include "graph/gradients/rules.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>
#include <utility>

#include "graph/type_rules.h"
#include "support/text.h"

namespace lanewise::graph::gradients {
namespace {

using ir::Opcode;
using enum Opcode;
using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;

/// A node with operators, so that a rule reads as its formula.
struct Value {
  GraphWriter* out;
  NodeId id;

  Value filled(double number) const {
    return {out, out->constant((*out)[id].dtype, Shape((*out)[id].shape), number)};
  }
};

template <typename... Others>
Value op(Opcode opcode, Value first, Others... others) {
  return {first.out, first.out->apply(opcode, {first.id, others.id...})};
}

// clang-format off
Value operator-(Value a) { return op(Neg, a); }
Value operator+(Value a, Value b) { return op(Add, a, b); }
Value operator-(Value a, Value b) { return op(Sub, a, b); }
Value operator*(Value a, Value b) { return op(Mul, a, b); }
Value operator+(double a, Value b) { return b.filled(a) + b; }
Value operator-(double a, Value b) { return b.filled(a) - b; }
Value operator*(double a, Value b) { return b.filled(a) * b; }
Value is_zero(Value a) { return op(Eq, a, a.filled(0)); }
Value only_if(Value condition, Value a) { return op(Select, condition, a, a.filled(0)); }
Value unless(Value condition, Value a) { return op(Select, condition, a.filled(0), a); }
// clang-format on

/// Fast math divides once for each element of a divisor that is broadcast.
Value operator/(Value a, Value b) {
  GraphWriter& out = *a.out;
  const Node divisor = out[b.id];
  const bool repeats = divisor.kind == NodeKind::View &&
                       divisor.shape.size() > out[divisor.operands[0]].shape.size();
  if (!repeats || out.graph.math != ir::MathMode::Fast) return op(Div, a, b);
  const Value source{&out, divisor.operands[0]};
  return a * Value{&out, out.view(op(Div, source.filled(1), source).id, divisor.map)};
}

/// `result = opcode(x, y, z)`, and `g` is the result's gradient.
struct Site {
  Value g;
  Value result;
  Value x;
  Value y;
  Value z;
};

using Rule = Value (*)(const Site& at);

Value passes(const Site& at) {
  return at.g;
}

Value is_flat(const Site& at) {
  return at.g.filled(0);
}

/// The loser gets nothing, and a tie gives each half.
Value share(const Site& at, Value lesser, Value greater) {
  return unless(op(Lt, lesser, greater), op(Select, op(Eq, at.x, at.y), 0.5 * at.g, at.g));
}

Value sign(Value x) {
  const Value zero = x.filled(0);
  return op(Select, op(Lt, zero, x), x.filled(1), only_if(op(Lt, x, zero), x.filled(-1)));
}

Value power_by_base(const Site& at) {
  // The part that is masked stays finite, for its own derivative.
  return unless(is_zero(at.y), at.g * (at.y * op(Pow, at.x, unless(is_zero(at.y), -1 + at.y))));
}

Value power_by_exponent(const Site& at) {
  const Value is_still = op(And, is_zero(at.x), op(Le, at.y.filled(0), at.y));
  return at.g * unless(is_still, at.result * op(Log, at.x));
}

Value angle_by(const Site& at, Value other) {
  const Value squares = at.x * at.x + at.y * at.y;
  return at.g * other / op(Select, is_zero(squares), squares.filled(1), squares);
}

struct Row {
  Opcode opcode;
  std::array<Rule, 3> by_operand;
};

// Where a function has no derivative, the value is PyTorch's.
// clang-format off
constexpr auto kRules = std::to_array<Row>({
    {Add,      {passes, passes}},
    {Sub,      {passes, [](const Site& at) { return -at.g; }}},
    {Neg,      {[](const Site& at) { return -at.g; }}},
    {Mul,      {[](const Site& at) { return at.g * at.y; },
                [](const Site& at) { return at.g * at.x; }}},
    {Div,      {[](const Site& at) { return at.g / at.y; },
                [](const Site& at) { return -(at.g * (at.x / at.y / at.y)); }}},
    {Fma,      {[](const Site& at) { return at.g * at.y; },
                [](const Site& at) { return at.g * at.x; }, passes}},
    {MulAdd,   {[](const Site& at) { return at.g * at.y; },
                [](const Site& at) { return at.g * at.x; }, passes}},
    {Mod,      {passes, [](const Site& at) { return -(at.g * op(FloorDiv, at.x, at.y)); }}},
    {Fmod,     {passes, [](const Site& at) { return -(at.g * op(Trunc, op(Div, at.x, at.y))); }}},
    {FloorDiv, {is_flat, is_flat}},
    {Floor,    {is_flat}},
    {Ceil,     {is_flat}},
    {Round,    {is_flat}},
    {Trunc,    {is_flat}},
    {Abs,      {[](const Site& at) { return at.g * sign(at.x); }}},
    {CopySign, {[](const Site& at) { return at.g * (sign(at.x) * sign(at.result)); }, is_flat}},
    {Max,      {[](const Site& at) { return share(at, at.x, at.y); },
                [](const Site& at) { return share(at, at.y, at.x); }}},
    {Min,      {[](const Site& at) { return share(at, at.y, at.x); },
                [](const Site& at) { return share(at, at.x, at.y); }}},
    {Select,   {nullptr,
                [](const Site& at) { return only_if(at.x, at.g); },
                [](const Site& at) { return unless(at.x, at.g); }}},
    {Cast,     {passes}},
    {Sqrt,     {[](const Site& at) { return at.g / (2 * at.result); }}},
    {Rsqrt,    {[](const Site& at) { return -0.5 * at.g * (at.result * at.result * at.result); }}},
    {Pow,      {power_by_base, power_by_exponent}},
    {Exp,      {[](const Site& at) { return at.g * at.result; }}},
    {Exp2,     {[](const Site& at) { return at.g * (ln2 * at.result); }}},
    {Log,      {[](const Site& at) { return at.g / at.x; }}},
    {Log2,     {[](const Site& at) { return at.g / (ln2 * at.x); }}},
    {Log10,    {[](const Site& at) { return at.g / (ln10 * at.x); }}},
    {Sin,      {[](const Site& at) { return at.g * op(Cos, at.x); }}},
    {Cos,      {[](const Site& at) { return -(at.g * op(Sin, at.x)); }}},
    {Tan,      {[](const Site& at) { return at.g * (1 + at.result * at.result); }}},
    {Asin,     {[](const Site& at) { return at.g * op(Rsqrt, (1 - at.x) * (1 + at.x)); }}},
    {Acos,     {[](const Site& at) { return -(at.g * op(Rsqrt, (1 - at.x) * (1 + at.x))); }}},
    {Atan,     {[](const Site& at) { return at.g / (1 + at.x * at.x); }}},
    {Atan2,    {[](const Site& at) { return angle_by(at, at.y); },
                [](const Site& at) { return angle_by(at, -at.x); }}},
    {Sinh,     {[](const Site& at) { return at.g * op(Cosh, at.x); }}},
    {Cosh,     {[](const Site& at) { return at.g * op(Sinh, at.x); }}},
    {Tanh,     {[](const Site& at) { return at.g * (1 - at.result * at.result); }}},
    {Erf,      {[](const Site& at) { return at.g * (2 * inv_sqrtpi * op(Exp, -(at.x * at.x))); }}},
    {Sigmoid,  {[](const Site& at) { return at.g * (at.result * (1 - at.result)); }}},
});
// clang-format on

NodeId through_elementwise(GraphWriter& out, const Node& node, NodeId id, NodeId gradient,
                           std::size_t operand) {
  const auto* row = std::ranges::find(kRules, node.opcode, &Row::opcode);
  if (row == kRules.end() || row->by_operand[operand] == nullptr) {
    throw Error(ErrorKind::Compile, concat(ir::info(node.opcode).mnemonic, " has no gradient"),
                out.graph.span(node.location));
  }
  const auto input = [&](std::size_t at) {
    return Value{&out, at < node.operands.size() ? node.operands[at] : kNone};
  };
  const Site site{{&out, gradient}, {&out, id}, input(0), input(1), input(2)};
  const NodeId part = row->by_operand[operand](site).id;
  return out.cast(part, computed_as(out[node.operands[operand]].dtype));
}

/// The elements that tie for an extreme share its gradient equally.
NodeId through_reduction(GraphWriter& out, const Node& node, NodeId id, NodeId gradient) {
  const Value x{&out, node.operands[0]};
  const Shape shape = out[x.id].shape;
  const auto spread = [&](NodeId value) {
    return Value{&out, out.spread(value, shape, node.axes)};
  };
  if (node.reduction == Reduction::Sum) return spread(gradient).id;
  const Value wins = op(Or, op(Eq, x, spread(id)), op(Ne, x, x));
  const NodeId winners = out.sum(only_if(wins, x.filled(1)).id, node.axes);
  return only_if(wins, spread(out.apply(Div, {gradient, winners}))).id;
}

NodeId through_concat(GraphWriter& out, const Node& node, NodeId gradient, std::size_t operand) {
  const int axis = node.axes[0];
  IndexMap part = IndexMap::identity(out[node.operands[operand]].shape);
  for (std::size_t earlier = 0; earlier < operand; ++earlier) {
    part.source[axis] = part.source[axis] + out[node.operands[earlier]].shape[axis];
  }
  return out.view(gradient, part);
}

/// For a table of few rows: each place sums over the indices that name it.
NodeId through_take(GraphWriter& out, const Node& node, NodeId gradient) {
  const int axis = node.axes[0];
  const graph::Size extent = out[node.operands[0]].shape[axis];
  const int rank = static_cast<int>(out[node.operands[1]].shape.size());
  Shape pairs = node.shape;
  pairs.insert(pairs.begin() + axis, extent);
  const Index all = IndexMap::identity(pairs).source;
  const IndexMap to_index{pairs, {all.begin() + axis + 1, all.begin() + axis + 1 + rank}};

  const Value index{&out, out.view(node.operands[1], to_index)};
  const Value place{&out, out.positions(pairs, axis)};
  const Value from_end{&out, out.add({.kind = NodeKind::Position,
                                      .dtype = ir::Scalar::Int64,
                                      .shape = pairs,
                                      .map = {pairs, {all[axis] - extent}}})};
  const Value is_named = op(Or, op(Eq, index, place), op(Eq, index, from_end));
  std::vector<int> index_axes(rank);
  std::iota(index_axes.begin(), index_axes.end(), axis + 1);
  return out.sum(only_if(is_named, {&out, out.spread(gradient, pairs, {axis})}).id, index_axes);
}

/// A matrix that a whole batch shares has one deep product as its gradient, not a sum of many.
NodeId through_matmul(GraphWriter& out, const Node& node, NodeId gradient, std::size_t operand) {
  const Node own = out[node.operands[operand]];
  const bool has_map = own.kind == NodeKind::View || own.kind == NodeKind::Read;
  const int rows = static_cast<int>(node.shape.size()) - 2;
  const int columns = rows + 1;
  std::vector<int> order;
  std::vector<int> shared;
  Shape batch;
  Shape result = own.shape;
  graph::Size copies = 1;
  for (int axis = 0; axis < rows; ++axis) {
    if (has_map && !mentions(own.map.source, own.map.coordinate(axis))) {
      shared.push_back(axis);
      copies = copies * std::exchange(result[axis], 1);
    } else {
      order.push_back(axis);
      batch.push_back(own.shape[axis]);
    }
  }
  order.insert(order.end(), shared.begin(), shared.end());

  // Both factors become [batch..., depth, width].
  const auto deep = [&](NodeId matrix) {
    std::vector<int> axes = order;
    axes.insert(axes.end(), {operand == 0 ? columns : rows, operand == 0 ? rows : columns});
    const NodeId turned = out.permute(matrix, axes);
    Shape shape = batch;
    shape.insert(shape.end(), {copies * out[turned].shape[rows], out[turned].shape[columns]});
    return out.reshape(turned, shape);
  };
  const NodeId left = deep(operand == 0 ? gradient : node.operands[0]);
  const NodeId right = deep(operand == 0 ? node.operands[1] : gradient);
  std::vector<int> swapped(batch.size() + 2);
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[batch.size()], swapped[batch.size() + 1]);
  return out.spread(out.matmul(out.permute(left, swapped), right), result, shared);
}

}  // namespace

NodeId pull_back(GraphWriter& out, NodeId node, NodeId gradient, std::size_t operand) {
  const Node copy = out[node];
  switch (copy.kind) {
    case NodeKind::Elementwise: return through_elementwise(out, copy, node, gradient, operand);
    case NodeKind::Reduce: return through_reduction(out, copy, node, gradient);
    case NodeKind::Concat: return through_concat(out, copy, gradient, operand);
    case NodeKind::Take: return through_take(out, copy, gradient);
    case NodeKind::Matmul: return through_matmul(out, copy, gradient, operand);
    default: throw InternalError("a node that computes nothing has no rule");
  }
}

}  // namespace lanewise::graph::gradients
