#pragma once

#include <array>
#include "ir/function.h"

namespace lanewise::passes {

/// Wraps what one program does in three loops over a task's box of programs, and gives their axes
/// from the outermost in. Afterwards no `program_id` remains.
std::array<int, 3> loop_over_programs(ir::Function& function);

}  // namespace lanewise::passes
