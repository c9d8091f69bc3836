#pragma once

#include <array>

#include "ir/function.h"
#include "passes/common/remarks.h"

namespace lanewise::passes::inline common {

/// Stores zeros to each array that must read as zeros, unless a write is known to come before every
/// read: at the kernel's start, or where a loop renews it. Needs a function straight from a front
/// end, with no `update` in it. Afterwards no renewal remains. Throws a Compile error for
/// shared memory that would need clearing where threads diverge.
void clear_arrays(ir::Function& function, std::array<int, 3> threads, Remarks& remarks);

}  // namespace lanewise::passes::inline common
