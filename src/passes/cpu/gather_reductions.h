#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Where a kernel only reduces values into a tensor, by `reduce_*` or by atomics whose results it
/// ignores, makes each task reduce into private totals, and those into the tensor at its end. That
/// is done for an address that never changes, and for a tensor that is small beside the task's
/// work. Needs the loops over programs.
void gather_reductions(ir::Function& function);

}  // namespace lanewise::passes::cpu
