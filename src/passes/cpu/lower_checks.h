#pragma once

#include <array>

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Turns each remaining `check_index` into a `check`, and puts a `poll` in every loop that may run
/// for long, so that the host can stop the launch.
void lower_checks(ir::Function& function, std::array<int, 3> merged_threads);

}  // namespace lanewise::passes::cpu
