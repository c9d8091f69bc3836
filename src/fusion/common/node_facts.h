// What is known of each node before anything is decided about storing it.
#pragma once

#include <limits>
#include <optional>

#include "fusion/common/middle_form.h"
#include "graph/chunk_loops.h"

namespace lanewise::fusion::inline common {

/// An element that costs no more than this is computed again wherever it is needed.
inline constexpr int kCheapCost = 8;

/// The same for an element that several definitions need once each.
int cost_worth_repeating(const MiddleForm& form, const Node& node);

struct NodeFacts {
  bool is_live = false;
  int users = 0;
  /// The innermost body from one run of which to the next the value may change.
  int varies_with = kNone;
  /// The last place at which computing it still gives its value, since nothing that it reads has
  /// been overwritten.
  NodeId expires = std::numeric_limits<NodeId>::max();
  /// Of one element, with the operands that are likely to be inlined.
  int cost = 0;
  /// It ends a chain so long that it is stored, which bounds recursion and the size of loop bodies.
  bool ends_chain = false;
  /// Of a sum, the operand that is a product and is not rounded.
  std::optional<int> fused_operand;
  /// It is such a product. Storing it would round it, so its factors are stored instead.
  bool is_fused = false;
};

std::vector<NodeFacts> find_node_facts(const Graph& graph, const MiddleForm& form,
                                       std::span<const graph::BodyMode> modes);

}  // namespace lanewise::fusion::inline common
