// Gives the threads of a program their turns, and decides who meets whom.
//
// Threads run independently, so one that spins does not hold up the one that it waits for. Yet they
// meet as if in lock step: a meeting takes place once no thread is at an earlier place, and it is
// among the threads that are at its very place.
#pragma once

#include "devices/sim/state.h"

namespace lanewise::devices::sim {

/// Runs each thread until it can go no further or has had its share, and then any barrier that is
/// due. Says whether a thread may be spinning.
bool run_round(Program& program);

}  // namespace lanewise::devices::sim
