#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Carries in 32 bits each Int64 of a loop or a branch whose high half nothing looks at, such as a
/// total that is stored to an Int32 tensor. No result changes.
void narrow_integers(ir::Function& function);

}  // namespace lanewise::passes::cpu
