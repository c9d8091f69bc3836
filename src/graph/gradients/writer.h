// Appends nodes to a graph that is derived from another. Shapes and types are the caller's to
// match.
#pragma once

#include <map>

#include "graph/graph.h"

namespace lanewise::graph::gradients {

class GraphWriter {
 public:
  /// Starts with the arguments, buffers and symbols of `model`, but with none of its nodes.
  explicit GraphWriter(const Graph& model);

  Graph graph;
  int body = kNone;  ///< The one that is open.
  ir::Location location;

  /// Adding a node invalidates the reference.
  const Node& operator[](NodeId id) const { return graph.nodes[id]; }

  NodeId add(Node node);
  NodeId constant(ir::Scalar dtype, const Shape& shape, double value);
  /// Coordinates along one axis, as Int64.
  NodeId positions(const Shape& shape, int axis);
  NodeId apply(ir::Opcode opcode, std::vector<NodeId> operands);
  NodeId cast(NodeId value, ir::Scalar dtype);
  NodeId view(NodeId value, const IndexMap& map);
  NodeId reshape(NodeId value, const Shape& shape);
  NodeId permute(NodeId value, const std::vector<int>& order);
  /// The reverse of a reduction over `axes` of an array of `shape`.
  NodeId spread(NodeId value, const Shape& shape, const std::vector<int>& axes);
  NodeId sum(NodeId value, const std::vector<int>& axes);
  NodeId matmul(NodeId left, NodeId right);

  int add_variable(ir::Scalar dtype, const Shape& shape, int owner);
  NodeId read(int buffer, const IndexMap& map);
  void write(int buffer, const IndexMap& map, NodeId value);
  NodeId take_along(NodeId source, int axis, NodeId indices);
  IndexMap whole(int buffer) const { return IndexMap::identity(graph.buffers[buffer].shape); }

  /// A loop with one body, whose start is given and counts up from 0.
  Size open_loop(const Size& count);
  void close_loop();

  /// From now on, `renamed` puts `value` in the place of one of the model's symbols.
  void rename(const Size& symbol, const Size& value);
  Size renamed(const Size& size) const;
  Shape renamed(const Shape& shape) const;
  IndexMap renamed(const IndexMap& map) const;
  /// A node of the model, with the operands that `copies` has for its own.
  Node renamed(Node node, const std::vector<NodeId>& copies) const;

 private:
  std::map<int, Size> names_;
};

}  // namespace lanewise::graph::gradients
