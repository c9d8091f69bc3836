#pragma once

#include "passes/common/pass.h"

namespace lanewise::passes::inline common {

/// Moves the `vector_loop` and `scalar_loop` ops out of the function, and into `hints`.
void take_loop_hints(ir::Function& function, LoopHints& hints);

}  // namespace lanewise::passes::inline common
