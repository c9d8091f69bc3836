// The table of gradient rules: what each computing node hands back to each of its operands.
// Views, reads and writes only move elements; their rules are in adjoint.h.
#pragma once

#include "graph/gradients/writer.h"

namespace lanewise::graph::gradients {

/// The part of an operand's gradient that comes through `node`, whose own is `gradient`.
///
/// It has the operand's shape, with one exception. Where a product's operand is a view or a read
/// that repeats along a batch axis, the part is already summed over that axis, which has size 1.
NodeId pull_back(GraphWriter& out, NodeId node, NodeId gradient, std::size_t operand);

}  // namespace lanewise::graph::gradients
