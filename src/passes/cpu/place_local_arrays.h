#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Once threads are loops, gives each thread its own copy of every local array. An array that lives
/// within one run of one loop over threads moves into it. Any other gets a column for each slot.
void place_local_arrays(ir::Function& function, int slot_count);

}  // namespace lanewise::passes::cpu
