// Loads, stores and atomics, checked for bounds, for races and for memory never written.
#pragma once

#include "devices/sim/state.h"

namespace lanewise::devices::sim {

// Each runs `instruction`, which is the thread's next.
void run_load(Program& program, Thread& thread, const Instruction& instruction);
void run_store(Program& program, Thread& thread, const Instruction& instruction);
void run_update(Program& program, Thread& thread, const Instruction& instruction);
/// The thread loads or stores the whole matrix, on behalf of its group.
void run_matrix_access(Program& program, Thread& thread, const Instruction& instruction);

}  // namespace lanewise::devices::sim
