// Which augmented assignments may meet another thread's at an element, for a given launch.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "analysis/range_graph.h"

namespace lanewise::analysis {

/// For each `update` op, in the order of `ir::walk`, whether it may collide.
using Colliding = std::vector<bool>;

bool has_updates(const ir::Function& function);

/// Its callers take turns.
class Collisions {
 public:
  /// The function comes straight from a front end.
  Collisions(const ir::Function& function, const ir::Specialization& specialization,
             bool implicit_barriers);
  ~Collisions();

  /// A launch that passes the same few tests as an earlier one needs no new proof. The result is
  /// good until the next call.
  const Colliding& for_launch(std::span<const std::int64_t> words);
  /// For all launches whose first words lie in these ranges.
  Colliding for_all_launches(std::vector<Interval> words = {});
  /// Adds nodes to a graph of the same words. If none of those that it gives is negative, a launch
  /// collides nowhere that the last one of `for_launch` did not.
  std::vector<RangeGraph::NodeId> add_tests(RangeGraph& graph) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace lanewise::analysis
