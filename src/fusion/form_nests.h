// Orders each definition's loops, and lets neighbours with the same loops share them.
#pragma once

#include "fusion/group.h"

namespace lanewise::array {

/// Moves the group's definitions into nests. Tiny definitions are unrolled first, so that a run of
/// them is one loop over the block, with its values in registers.
void form_nests(Program& program, Group& group);

}  // namespace lanewise::array
