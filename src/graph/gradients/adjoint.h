// The gradient of one array, while its parts are gathered.
//
// It stays a pure value for as long as it can, because values fuse. It moves to a variable once a
// part covers only some elements, or comes from within a loop.
#pragma once

#include "graph/gradients/writer.h"

namespace lanewise::graph::gradients {

class Adjoint {
 public:
  /// It belongs to the body that is open.
  Adjoint(GraphWriter& out, ir::Scalar dtype, Shape shape);

  /// Whether nothing has been added since it was last emptied.
  bool is_empty() const { return sum_ == kNone && pieces_.empty() && variable_ == kNone; }

  void add(NodeId part);
  /// So that it is not empty.
  void add_zeros();
  /// Adds the gradient of the view `map`. An axis that the map ignores may be summed already.
  void add_through(IndexMap map, NodeId part);
  /// The gradient of a value that was stored in the view `map`. What was there before has none,
  /// which is recorded only if `clears`. It must not be empty.
  NodeId take_out(const IndexMap& map, bool clears);
  /// Adds the gradient of `take`, whose source is the view `map`, which names no element twice.
  /// Indices that collide add up in order.
  void add_taken(const IndexMap& map, const Node& take, NodeId part);
  /// The same as `take_out`, for a scatter. It always clears.
  NodeId take_out_scattered(const Node& scatter);
  /// Readies it for the parts that a loop will add.
  void move_to_memory();
  /// It must not be empty.
  NodeId total();

 private:
  struct Piece {
    IndexMap map;
    NodeId value;
  };

  void sum_repeats(Piece& piece);
  bool add_if_whole(const Piece& piece);
  bool pieces_tile() const;
  void store_pieces();
  void scatter(const Piece& piece);

  GraphWriter* out_;
  ir::Scalar dtype_;
  Shape shape_;
  int body_;
  // The gradient is the sum of these three.
  NodeId sum_ = kNone;
  std::vector<Piece> pieces_;
  int variable_ = kNone;
};

}  // namespace lanewise::graph::gradients
