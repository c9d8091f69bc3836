#pragma once

#include "ir/function.h"
#include "schedules/machine.h"

namespace lanewise::passes::tiles {

/// Turns the ops on a user's blocks into scalar loops. Needs `ir::apply_layouts`; afterwards only
/// matrices have more than one lane. It may leave dead ops behind.
void lower_blocks(ir::Function& function, const schedules::Machine& machine = {});

}  // namespace lanewise::passes::tiles
