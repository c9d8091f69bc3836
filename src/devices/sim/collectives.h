// What threads do together once they have met.
#pragma once

#include <span>

#include "devices/sim/state.h"

namespace lanewise::devices::sim {

/// Runs the barrier, collective or matrix instruction at which `threads`, in rising order, all
/// wait.
void run_together(Program& program, std::span<const int> threads);

}  // namespace lanewise::devices::sim
