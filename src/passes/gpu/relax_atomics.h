#pragma once

#include "ir/function.h"

namespace lanewise::passes::gpu {

/// Drops the ordering that nothing can observe. An atomic on an array that only one thread has
/// becomes a load and a store. If no atomic's result is used, the rest become `reduce_*`.
void relax_atomics(ir::Function& function, int thread_count);

}  // namespace lanewise::passes::gpu
