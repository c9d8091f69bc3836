#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// If all that a region does shows only in the `if` at its end, moves its loops and loads into that
/// `if`, in place. Threads beyond an edge then do nothing, and the guard can become a loop's bound.
void sink_into_guard(ir::Region& region);

}  // namespace lanewise::passes::cpu
