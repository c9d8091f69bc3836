#pragma once

#include <array>

#include "ir/function.h"
#include "passes/remarks.h"

namespace lanewise::passes {

/// Starts the kernel by storing zeros to each array that must read as zeros, unless a write is
/// known to come before every read. Needs a function straight from a front end, with no `update` in
/// it.
void clear_arrays(ir::Function& function, std::array<int, 3> threads, Remarks& remarks);

}  // namespace lanewise::passes
