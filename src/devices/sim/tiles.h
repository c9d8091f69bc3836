// The ops that know a block's shape, exactly as ops.def defines them.
#pragma once

#include "devices/sim/state.h"

namespace lanewise::devices::sim {

/// Gives the number of arithmetic operations.
std::uint64_t run_tile_op(Word* registers, const Instruction& instruction, ir::MathMode math);

}  // namespace lanewise::devices::sim
