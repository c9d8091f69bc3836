#pragma once

#include "ir/function.h"

namespace lanewise::passes::tiles {

/// Splits the loop over a long block where a mask such as `lane < length` ends. In the padding
/// beyond, the loads are constants and the stores are gone, so little or nothing is left to do.
/// Needs the blocks lowered. It may leave dead ops behind.
void split_padding(ir::Function& function);

}  // namespace lanewise::passes::tiles
