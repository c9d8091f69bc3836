#pragma once

#include <vector>

#include "analysis/range_graph.h"

namespace lanewise::analysis {

/// Rough totals for a launch, counting every branch as taken.
struct Work {
  double operations = 0;
  double flops = 0;
  double bytes = 0;
  double plain_updates = 0;  ///< Those that a task makes without atomics if it has an owner.
};

/// Whether it is the `if` whose first region is for a task that shares its elements with no owner.
bool asks_for_sole_owner(const ir::Op& op);

/// Counts what each loop's body does, so that a launch need only supply the loops' lengths.
class WorkModel {
 public:
  /// A loop's bound: a node, or else a constant.
  struct Bound {
    RangeGraph::NodeId node = RangeGraph::kNoNode;
    Interval fixed;
  };
  struct Loop {
    std::size_t parent = 0;
    std::array<Bound, 3> bounds{};  ///< Unbounded for a `while`.
    double operations = 0;
    double flops = 0;
    double plain_updates = 0;
  };

  WorkModel(const ir::Function& function, const RangeGraph& graph);

  /// The first is the function itself, and a loop comes after its parent.
  const std::vector<Loop>& loops() const { return loops_; }
  Work estimate(const std::vector<Interval>& ranges) const;

 private:
  /// The reads, or the writes, of one tensor.
  struct Traffic {
    RangeGraph::NodeId size = RangeGraph::kNoNode;
    int element_bytes = 0;
    std::vector<std::pair<std::size_t, int>> accesses;  ///< Each one's loop and elements.
  };

  void count(const ir::Function& function, const RangeGraph& graph, const ir::Region& region,
             std::size_t loop);

  std::vector<Loop> loops_;
  std::vector<Traffic> traffic_;
};

}  // namespace lanewise::analysis
