// No GPU driver survives a fork: the child has its locks and handles, but not its threads.
#pragma once

namespace lanewise::devices::gpu {

/// Says that a driver has started in this process.
void watch_for_fork();
/// Whether a driver had started in a process that this one was forked from.
bool is_forked();
/// Throws a Device error if so.
void refuse_if_forked();

}  // namespace lanewise::devices::gpu
