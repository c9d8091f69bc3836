#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Where a vectorised loop only adds to a row of an accumulator, tests the bounds and the owner at
/// the row's two ends. The task queues its own rows, and adds them later without any test. The loop
/// as it was remains for a row that fails a check or has two owners, and for a task that has none.
void hoist_row_tests(ir::Function& function);

}  // namespace lanewise::passes::cpu
