// How many threads of the pool a launch may use.
#pragma once

#include "rt/cores.h"

namespace lanewise::runtime {

inline constexpr int kMaxThreads = kRtMostThreads;

/// What was set, or else `LANEWISE_NUM_THREADS`, or else the usable cores. Throws a Device error if
/// the variable is not a number from 1 to `kMaxThreads`.
int thread_count();
void set_thread_count(int count);

}  // namespace lanewise::runtime
