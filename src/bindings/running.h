// Running launches and waiting for queues on a Python thread: who holds the GIL, and what Ctrl-C
// does. All of these are called with the GIL.
#pragma once

#include "runtime/queue.h"

namespace lanewise::bindings {

/// Waits for all that has been queued so far. If a signal handler raises, it cancels that work.
void drain(runtime::Queue& queue);

/// Drains the queue, and throws the error of a queued launch that failed.
inline void sync(runtime::Queue& queue) {
  if (queue.is_settled()) return;
  drain(queue);
  queue.collect();
}

/// Runs a launch to its end. The caller syncs the device's queue first.
void run_now(const std::shared_ptr<runtime::Executable>& executable, const runtime::Choice& choice,
             runtime::Words words);

/// The same for a batch. Gives the seconds that it took on the device.
double run_now(const std::shared_ptr<const runtime::Batch>& batch);

}  // namespace lanewise::bindings
