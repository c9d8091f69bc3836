#pragma once

#include "ir/function.h"

namespace lanewise::passes::tiles {

/// Where a loop only adds scalars to a block of integers, as in `offsets += BLOCK`, makes it carry
/// their sum instead. The block then stays visibly affine. So do the values that a loop carries
/// unchanged, which become their initial ones. Needs a simplified function.
void carry_offsets(ir::Function& function);

}  // namespace lanewise::passes::tiles
