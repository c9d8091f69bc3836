// Decides how much of each axis one program takes: enough to fill vectors and to reuse what it
// loads, little enough to stay in the caches and to leave work for every core.
#pragma once

#include "fusion/group.h"

namespace lanewise::array {

/// An axis that one block would cover stops being an axis.
void choose_blocks(Program& program, Group& group, const Machine& machine);

/// Whether its loops, but for those over `shared`, are too short to fill vectors. It is then
/// vectorised across the block.
bool is_tiny(const Definition& definition, const Index& shared);

}  // namespace lanewise::array
