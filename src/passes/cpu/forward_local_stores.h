#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Replaces a load from a constant place in a local array by what was last stored there, if no
/// loop or branch between the two writes the array. Ranges and uniformity then pass through it.
void forward_local_stores(ir::Function& function);

}  // namespace lanewise::passes::cpu
