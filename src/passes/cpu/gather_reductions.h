#pragma once

#include "passes/common/pass.h"

namespace lanewise::passes::cpu {

/// The most elements for which a task keeps totals of its own.
inline constexpr std::int64_t kMostBins = 1 << 16;

/// Where a kernel only reduces values into a tensor, by `reduce_*` or by atomics whose results it
/// ignores, makes each task reduce into private totals, and those into the tensor at its end. That
/// is done for an address that never changes, and for a tensor that is small beside the task's
/// work. Other sums are made without atomics if the task has an owner. Needs the loops over
/// programs.
void gather_reductions(ir::Function& function, Updates& updates);

}  // namespace lanewise::passes::cpu
