#pragma once

#include <span>
#include <vector>

#include "analysis/interval.h"
#include "ir/signature.h"

namespace lanewise::analysis {

/// How the range of each integer follows from a launch's grid, sizes and scalars. It is built once,
/// and evaluated both for no launch in particular and for each real one.
///
/// A value's range holds where it is defined, given the conditions of the branches around it.
class RangeGraph {
 public:
  using NodeId = int;
  static constexpr NodeId kNoNode = -1;

  /// The C runtime's rules, with one for all its operations.
  enum class Rule : std::uint8_t {
    Fixed = kRtFixed,
    Word = kRtWord,
    Index = kRtIndex,
    Hull = kRtHull,
    Meet = kRtMeet,
    AtMost = kRtAtMost,
    AtLeast = kRtAtLeast,
    Except = kRtExcept,
    Provided = kRtProvided,
    Compute = kRtOther,  ///< `opcode` of `a` and `b`
  };

  struct Node {
    Rule rule = Rule::Fixed;
    NodeId a = kNoNode;
    NodeId b = kNoNode;
    NodeId c = kNoNode;
    Interval fixed;
    ir::Opcode opcode = ir::Opcode::Add;
    ir::Scalar scalar = ir::Scalar::Int64;
  };

  /// A `check_index`, with the index's range where the check stands.
  struct IndexCheck {
    std::int64_t site;
    NodeId index;
    NodeId limit;
  };

  RangeGraph(const ir::Function& function, const ir::ArgumentWords& words);

  /// `kNoNode` for a constant, or for anything but an integer.
  NodeId node_of(const ir::Value* value) const { return value_nodes_[value->id]; }
  /// The number of elements of the tensor parameter at that position.
  NodeId size_node(std::size_t parameter) const { return size_nodes_[parameter]; }
  /// A node's inputs come before it.
  const std::vector<RtNode>& nodes() const { return nodes_; }
  const std::vector<IndexCheck>& checks() const { return checks_; }
  bool depends_on_launch(NodeId node) const { return depends_on_launch_[node]; }

  /// One interval for each node.
  const std::vector<Interval>& for_any_launch() const { return static_ranges_; }
  std::vector<Interval> for_launch(std::span<const std::int64_t> arguments) const;

  /// For any launch in which each node keeps within its limit.
  std::vector<Interval> within(std::span<const Interval> limits) const;

  /// Its inputs must be there already.
  NodeId add(const Node& node);

 private:
  friend class RangeGraphBuilder;

  std::vector<RtNode> nodes_;
  std::vector<Interval> static_ranges_;
  std::vector<bool> depends_on_launch_;
  std::vector<NodeId> launch_nodes_;
  std::vector<NodeId> value_nodes_;
  std::vector<NodeId> size_nodes_;
  std::vector<IndexCheck> checks_;
};

}  // namespace lanewise::analysis
