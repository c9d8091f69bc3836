// The faults that only the simulator finds, in words. Each concerns the thread's next instruction.
#pragma once

#include "devices/sim/state.h"

namespace lanewise::devices::sim {

/// Throws a Race error that names both accesses.
[[noreturn]] void report_race(Program& program, const Thread& thread, const Buffer& buffer,
                              std::int64_t index, const Stamp& earlier);

Error describe_unwritten_read(const Program& program, const Thread& thread, const Buffer& buffer,
                              std::int64_t index);

/// Warns the host, unless this line already has.
void report_division_by_zero(Program& program, const Thread& thread, const ir::Op& division);

}  // namespace lanewise::devices::sim
