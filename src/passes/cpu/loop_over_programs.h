#pragma once

#include <array>

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Wraps what one program does in three loops over a task's box of programs, and sets `order` to
/// their axes from the outermost in. Afterwards no `program_id` remains.
void loop_over_programs(ir::Function& function, std::array<int, 3>& order);

}  // namespace lanewise::passes::cpu
