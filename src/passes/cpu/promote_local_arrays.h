#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Makes variables of a small local array whose every index is a constant, once the tiny loops are
/// unrolled. Ranges and uniformity then pass through it, and loops carry it in registers. If
/// only a loop's indices are constants, it is variables within that loop.
/// Its sums are new to `order_repeated_sums`, so it must run before products are fused.
void promote_local_arrays(ir::Function& function);

}  // namespace lanewise::passes::cpu
