#pragma once

#include <array>

#include "ir/function.h"

namespace lanewise::analysis {

/// The three axes of `program_id` or `local_id`, ordered so that stepping along the last moves the
/// function's accesses least through memory. Axes that it never reads come first.
std::array<int, 3> order_axes(const ir::Function& function, ir::Opcode position);

}  // namespace lanewise::analysis
