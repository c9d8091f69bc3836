#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Adds small integers, such as products of bytes, in 32 bits instead of 64. A loop that is too
/// long for that is cut into strips that are not. No result changes.
void narrow_sums(ir::Function& function);

}  // namespace lanewise::passes::cpu
