#pragma once

#include "ir/function.h"
#include "support/target.h"

namespace lanewise::passes::cpu {

/// On x86, makes a `dot_i16` of two products that meet in one sum, if their factors fit in 16
/// bits and are cheap to lay side by side. LLVM does not find that instruction where small integers
/// are cut out of packed words by shifts and masks. Needs dead code to be gone, and leaves none.
void pair_products(ir::Function& function, const Target& target);

}  // namespace lanewise::passes::cpu
