#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Prefetches for the vector loads of a loop that steps by the size of the grid. Such steps cross
/// pages, which a processor's own prefetchers do not follow.
void prefetch_leaps(ir::Function& function);

}  // namespace lanewise::passes::cpu
