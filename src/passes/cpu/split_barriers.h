#pragma once

#include <array>

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Rewrites what one thread does into what a whole program does: one loop over threads for each
/// barrier region, with uniform work done once outside. A value that crosses a barrier is
/// recomputed if it follows from the thread's position, and otherwise kept in an array.
/// Needs uniform control; afterwards no barrier, group op or `local_id` remains.
void split_barriers(ir::Function& function, std::array<int, 3> threads);

}  // namespace lanewise::passes::cpu
