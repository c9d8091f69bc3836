#pragma once

#include "analysis/collisions.h"

namespace lanewise::passes::inline common {

/// Makes each `update` a plain store, or if it may collide, one atomic step: a reduction where one
/// gives the same result, and otherwise a loop of compare-and-swap.
void resolve_updates(ir::Function& function, const analysis::Colliding& colliding);
/// The same, for every launch with that specialisation.
void resolve_updates(ir::Function& function, const ir::Specialization& specialization);

}  // namespace lanewise::passes::inline common
