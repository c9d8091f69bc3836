// The loops of the ops that combine many lanes into each of their result's.
#pragma once

#include "passes/tiles/lane.h"
#include "schedules/machine.h"

namespace lanewise::passes::tiles {

/// Fills the array `result`, for an op that `has_own_loops` or a transposition. Each operand is
/// cheap or in an array, and a `dot`'s accumulator may be in that one.
void build_own_loops(const ir::Op& op, ir::Value* result, const ir::Rewriter& scalars,
                     BlockArrays& arrays, ir::Builder& build, const schedules::Machine& machine);

}  // namespace lanewise::passes::tiles
