#include "runtime/dispatch.h"

#include "runtime/float_mode.h"
#include "runtime/remote_executable.h"
#include "runtime/threads.h"

namespace lanewise::runtime {
namespace {

std::atomic<DispatchObserver> dispatch_observer = nullptr;

/// Gives the seconds that a remote device took, if the launch was observed.
double run_observed(Executable& executable, const Choice& choice, Words words, StopFlag& stop,
                    DispatchObserver observer) {
  if (is_empty_grid(words)) return 0;
  if (executable.launch_count != nullptr) ++*executable.launch_count;
  if (observer == nullptr) {
    executable.run(choice, words, stop);
    return 0;
  }
  if (auto* remote = dynamic_cast<RemoteExecutable*>(&executable)) {
    const std::chrono::duration<double> taken(remote->run_timed(choice, words, stop));
    const Clock::time_point end = Clock::now();
    observer({executable, choice, words, end - std::chrono::round<Clock::duration>(taken), end});
    return taken.count();
  }
  const Clock::time_point start = Clock::now();
  executable.run(choice, words, stop);
  observer({executable, choice, words, start, Clock::now()});
  return 0;
}

DispatchObserver current_observer() {
  return dispatch_observer.load(std::memory_order_acquire);
}

}  // namespace

void set_dispatch_observer(DispatchObserver observer) {
  dispatch_observer = observer;
}

void dispatch(Executable& executable, const Choice& choice, Words words, StopFlag& stop) {
  const DefaultFloatMode mode;
  run_observed(executable, choice, words, stop, current_observer());
}

double dispatch(const Batch& batch, StopFlag& stop) {
  if (batch.launches.empty()) return 0;
  const DefaultFloatMode mode;
  auto* remote = dynamic_cast<RemoteExecutable*>(batch.launches.front().executable.get());
  const DispatchObserver observer = current_observer();
  if (remote != nullptr && observer == nullptr) return remote->run_batch(batch, stop);
  double remote_seconds = 0;
  const Clock::time_point start = Clock::now();
  for (std::int64_t repeat = 0; repeat < batch.repeats; ++repeat) {
    for (const BoundLaunch& launch : batch.launches) {
      if (stop.load(std::memory_order_relaxed) != 0) throw interruption();
      remote_seconds += run_observed(*launch.executable, launch.choice, launch.words, stop,
                                     remote != nullptr ? observer : current_observer());
    }
  }
  if (remote != nullptr) return remote_seconds;
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Length length_of(const Batch& batch) {
  // In units of the longest brief launch.
  constexpr double kBoundedWeight = 1000;
  constexpr double kMostWhileBounded = 4000;
  double weight = 0;
  for (const BoundLaunch& launch : batch.launches) {
    if (launch.choice.length == Length::Long) return Length::Long;
    weight += launch.choice.length == Length::Brief ? 1 : kBoundedWeight;
  }
  weight *= static_cast<double>(batch.repeats);
  if (weight <= 1) return Length::Brief;
  return weight <= kMostWhileBounded ? Length::Bounded : Length::Long;
}

Error interruption() {
  return {ErrorKind::Interrupted, "the launch was interrupted"};
}

}  // namespace lanewise::runtime
