// Rewrites a group as what one program does: its definitions run over one block of the axes, and
// its own memories hold just that block.
#pragma once

#include "fusion/group.h"

namespace lanewise::array {

void cut_into_blocks(Program& program, Group& group);

}  // namespace lanewise::array
