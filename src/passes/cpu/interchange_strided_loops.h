#pragma once

#include "passes/common/pass.h"

namespace lanewise::passes::cpu {

/// Where all that threads do is `for i in range(thread, n, stride)`, puts the loop over threads
/// inside that one, so that memory is walked in order. Iterations of the new loop that lie
/// a whole program apart may depend on each other. Needs the loops over programs.
void interchange_strided_loops(ir::Function& function, Context& context);

}  // namespace lanewise::passes::cpu
