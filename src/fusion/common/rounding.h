// Makes equal expressions of a graph round alike, whichever loops and stages compute them.
#pragma once

#include <optional>

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::inline common {

/// Gives the users of each reduction or matrix product an earlier one that equals it, since two
/// loops could group its terms in two ways.
void share_equal_reductions(Graph& graph, const MiddleForm& form);

/// For each add, sub and short sum that fuses with a product, the position of that operand. It is
/// a `mul`, or views of one.
std::vector<std::optional<int>> choose_fused_operands(const Graph& graph,
                                                      const std::vector<bool>& is_live);

/// The node that `id` is, or is a view of.
NodeId source_of_views(const Graph& graph, NodeId id);

}  // namespace lanewise::fusion::inline common
