#pragma once

#include "ir/signature.h"

namespace lanewise::passes::inline common {

/// Fixes the number of threads: `group_size` becomes a constant, and the SIMD position becomes
/// arithmetic on `thread_index`. A program of one thread loses its barriers and collectives.
void specialize_threads(ir::Function& function, const ir::Specialization& specialization);

}  // namespace lanewise::passes::inline common
