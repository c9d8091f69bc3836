#include "graph/gradients/adjoint.h"

#include <algorithm>
#include <utility>

#include "graph/dependence.h"
#include "graph/gradients/inverse.h"
#include "graph/type_rules.h"

namespace lanewise::graph::gradients {
namespace {

using ir::Opcode;

constexpr std::size_t kMostPiecesCompared = 64;
constexpr std::size_t kMostAxes = 32;

/// The view of an array of `shape` that lacks the axes for which `fixed` has a coordinate.
IndexMap fixing(const Shape& shape, const std::map<int, Size>& fixed) {
  IndexMap map;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (const auto found = fixed.find(axis); found != fixed.end()) {
      map.source.push_back(found->second);
    } else {
      map.shape.push_back(shape[axis]);
      map.source.push_back(map.coordinate(map.shape.size() - 1));
    }
  }
  return map;
}

}  // namespace

Adjoint::Adjoint(GraphWriter& out, ir::Scalar dtype, Shape shape)
    : out_(&out), dtype_(computed_as(dtype)), shape_(std::move(shape)), body_(out.body) {}

void Adjoint::add(NodeId part) {
  if (out_->body != body_) return scatter({IndexMap::identity(shape_), part});
  sum_ = sum_ == kNone ? part : out_->apply(Opcode::Add, {sum_, part});
}

void Adjoint::add_zeros() {
  if (is_empty()) add(out_->constant(dtype_, shape_, 0));
}

void Adjoint::add_through(IndexMap map, NodeId part) {
  if (product(map.shape) == 0) return add_zeros();
  Piece piece{std::move(map), part};
  sum_repeats(piece);
  if (add_if_whole(piece)) return;
  while (const std::optional<Shape> finer = find_finer_shape(piece.map)) {
    if (finer->size() > kMostAxes) break;
    const IndexMap cut = reshape_map(piece.map.shape, *finer);
    piece = {piece.map.then(cut), out_->view(piece.value, cut)};
  }
  sum_repeats(piece);
  if (add_if_whole(piece)) return;
  if (out_->body != body_) return scatter(piece);
  pieces_.push_back(std::move(piece));
}

void Adjoint::sum_repeats(Piece& piece) {
  std::map<int, Size> still;
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(piece.map.shape); ++axis) {
    if (mentions(piece.map.source, piece.map.coordinate(axis))) continue;
    still[axis] = 0;
    axes.push_back(axis);
  }
  const Shape given = (*out_)[piece.value].shape;
  const bool are_units = std::ranges::all_of(axes, [&](int axis) { return given[axis] == 1; });
  const IndexMap rest = fixing(piece.map.shape, still);
  piece = {piece.map.then(rest),
           are_units ? out_->view(piece.value, rest) : out_->sum(piece.value, axes)};
}

bool Adjoint::add_if_whole(const Piece& piece) {
  const std::optional<std::vector<int>> order = find_row_major_order(piece.map, shape_);
  if (order) add(out_->reshape(out_->permute(piece.value, *order), shape_));
  return order.has_value();
}

bool Adjoint::pieces_tile() const {
  if (pieces_.empty() || pieces_.size() > kMostPiecesCompared) return false;
  Size covered = 0;
  for (const Piece& piece : pieces_) {
    if (!find_colliding_axes(piece.map, shape_).empty()) return false;
    for (const Piece& other : std::span(pieces_.data(), &piece)) {
      if (!are_disjoint(piece.map.source, other.map.source)) return false;
    }
    covered = covered + product(piece.map.shape);
  }
  return covered == product(shape_);
}

void Adjoint::store_pieces() {
  if (variable_ == kNone) {
    variable_ = out_->add_variable(dtype_, shape_, body_);
    if (pieces_tile()) {
      for (const Piece& piece : pieces_) out_->write(variable_, piece.map, piece.value);
      pieces_.clear();
    } else {
      const NodeId first = sum_ != kNone ? sum_ : out_->constant(dtype_, shape_, 0);
      out_->write(variable_, out_->whole(variable_), first);
      sum_ = kNone;
    }
  }
  for (const Piece& piece : std::exchange(pieces_, {})) scatter(piece);
}

/// The elements of one write are stored in any order, so those that may collide take turns.
void Adjoint::scatter(const Piece& piece) {
  ensure(variable_ != kNone, "a gradient that a loop adds to is not in memory");
  std::map<int, Size> turns;
  for (const int axis : find_colliding_axes(piece.map, shape_)) {
    turns[axis] = out_->open_loop(piece.map.shape[axis]);
  }
  const IndexMap turn = fixing(piece.map.shape, turns);
  const IndexMap target = piece.map.then(turn);
  const NodeId old = out_->read(variable_, target);
  out_->write(variable_, target, out_->apply(Opcode::Add, {old, out_->view(piece.value, turn)}));
  for (std::size_t open = turns.size(); open > 0; --open) out_->close_loop();
}

void Adjoint::add_taken(const IndexMap& map, const Node& take, NodeId part) {
  if (variable_ == kNone) store_pieces();
  const int axis = take.axes[0];
  const int rank = take.is_along ? 1 : static_cast<int>((*out_)[take.operands[1]].shape.size());
  Shape lines = map.shape;
  lines[axis] = 1;
  Index turn;
  for (int at = 0; at < rank; ++at) turn.push_back(out_->open_loop(take.shape[axis + at]));
  IndexMap slice = IndexMap::identity(lines);
  slice.source.insert(slice.source.erase(slice.source.begin() + axis), turn.begin(), turn.end());

  const NodeId indices =
      out_->view(take.operands[1], take.is_along ? slice : IndexMap{lines, turn});
  const NodeId old = out_->take_along(out_->read(variable_, map), axis, indices);
  const NodeId sum = out_->apply(Opcode::Add, {old, out_->view(part, slice)});
  out_->add(out_->graph.scatter(variable_, map, axis, indices, sum));
  for (int at = 0; at < rank; ++at) out_->close_loop();
}

NodeId Adjoint::take_out_scattered(const Node& scatter) {
  move_to_memory();
  const int axis = scatter.axes[0];
  const NodeId indices = scatter.operands[1];
  const NodeId taken = out_->take_along(out_->read(variable_, scatter.map), axis, indices);
  const NodeId zeros = out_->constant(dtype_, scatter.shape, 0);
  out_->add(out_->graph.scatter(variable_, scatter.map, axis, indices, zeros));
  return taken;
}

void Adjoint::move_to_memory() {
  store_pieces();
  if (sum_ != kNone) scatter({IndexMap::identity(shape_), std::exchange(sum_, kNone)});
}

NodeId Adjoint::total() {
  if (variable_ == kNone && pieces_.empty()) return sum_;
  store_pieces();
  const NodeId stored = out_->read(variable_, out_->whole(variable_));
  return sum_ == kNone ? stored : out_->apply(Opcode::Add, {stored, sum_});
}

NodeId Adjoint::take_out(const IndexMap& map, bool clears) {
  const bool is_at_home = out_->body == body_;
  if (is_at_home && find_row_major_order(map, shape_)) {
    const NodeId taken = out_->view(total(), map);
    sum_ = variable_ = kNone;
    return taken;
  }
  if (is_at_home && !clears) return out_->view(total(), map);
  move_to_memory();
  const NodeId taken = out_->read(variable_, map);
  if (clears) out_->write(variable_, map, out_->constant(dtype_, map.shape, 0));
  return taken;
}

}  // namespace lanewise::graph::gradients
