// The one door through which every launch reaches its device, and the hook that watches it.
#pragma once

#include <chrono>

#include "runtime/queue.h"

namespace lanewise::runtime {

/// A launch that has finished without an error.
struct DispatchRecord {
  const Executable& executable;
  const Choice& choice;
  Words words;
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::time_point end;
};

/// Called on the thread that ran the launch, which may be any thread. Null removes it.
using DispatchObserver = void (*)(const DispatchRecord& record);
void set_dispatch_observer(DispatchObserver observer);

/// Runs a launch now, on this thread and the device's helpers. An empty grid does nothing. The
/// caller has already waited for the device's queue.
void dispatch(Executable& executable, const Choice& choice, Words words, StopFlag& stop);

/// The same for a whole batch. Gives the seconds that it took.
double dispatch(const Batch& batch, StopFlag& stop);

/// The longest that a batch may take, as a single launch would say it.
Length length_of(const Batch& batch);

/// What a launch throws once its stop flag has been raised.
Error interruption();

}  // namespace lanewise::runtime
