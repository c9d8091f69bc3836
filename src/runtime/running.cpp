#include "runtime/running.h"

#include <algorithm>

#include "runtime/dispatch.h"
#include "runtime/host_queue.h"
#include "runtime/interrupt.h"
#include "runtime/remote.h"
#include "runtime/threads.h"

namespace lanewise::runtime {
namespace {

constexpr std::chrono::milliseconds kSignalInterval{20};

bool wait_briefly(Event& event) {
  const Unlocked unlocked;
  return event.wait(kSignalInterval);
}

void settle(Queue& queue) {
  if (queue.is_settled()) return;
  drain(queue);
  queue.collect();
}

bool reaches_into_host(const BoundLaunch& launch) {
  const auto* remote = dynamic_cast<const RemoteExecutable*>(launch.executable.get());
  return remote != nullptr && remote->uses_host_memory(launch.words);
}

CtrlC meaning_of_ctrl_c(Length length) {
  return length != Length::Long || is_in_kernel ? CtrlC::Unheeded : embedder.meaning_of_ctrl_c();
}

template <typename Dispatch>
void run_on_this_thread(Length length, CtrlC ctrl_c, const Dispatch& dispatch) {
  StopFlag stop = 0;
  if (length == Length::Brief) {
    dispatch(stop);
  } else if (ctrl_c == CtrlC::Unheeded) {
    const Unlocked unlocked;
    dispatch(stop);
  } else {
    const InterruptScope scope;
    embedder.run_signal_handlers();  // For a Ctrl-C that came just before the scope.
    try {
      const Unlocked unlocked;
      dispatch(InterruptScope::stop());
    } catch (const Error&) {
      embedder.run_signal_handlers();
      throw;
    }
  }
}

/// A stopped launch cannot be resumed, and only this thread can run the handlers. So another thread
/// runs the launch meanwhile.
double run_on_another_thread(const std::shared_ptr<const Batch>& batch) {
  struct StandIn {
    HostQueue queue;
  };
  Queue& queue = PerProcess<StandIn>::get().queue;
  if (!queue.is_settled()) {  // The handler itself is launching.
    StopFlag stop = 0;
    const Unlocked unlocked;
    return dispatch(*batch, stop);
  }
  const std::shared_ptr<Event> event = queue.submit(batch);
  settle(queue);
  return event->seconds();
}

}  // namespace

void drain(Queue& queue) {
  const std::shared_ptr<Event> event = queue.latest();
  if (!event) return;
  if (is_in_kernel) {
    throw Error(ErrorKind::Device, "code that a kernel's print has called cannot wait for a queue");
  }
  try {
    while (!wait_briefly(*event)) embedder.run_signal_handlers();
  } catch (const std::exception&) {
    queue.cancel();
    while (!wait_briefly(*event)) continue;
    queue.collect();
    throw;
  }
}

void synchronize(Queue& queue) {
  if (Queue& host = PerProcess<HostQueue>::get(); &queue != &host) settle(host);
  settle(queue);
}

void submit(Queue& queue, const std::shared_ptr<const Batch>& batch) {
  Queue& host = PerProcess<HostQueue>::get();
  const bool must_finish =
      &queue != &host && std::ranges::any_of(batch->launches, reaches_into_host);
  if (must_finish) settle(host);
  queue.submit(batch);
  if (must_finish) drain(queue);
}

void run_now(const std::shared_ptr<Executable>& executable, const Choice& choice, Words words) {
  const CtrlC ctrl_c = meaning_of_ctrl_c(choice.length);
  if (ctrl_c == CtrlC::Asks) {
    const BoundLaunch launch{executable, choice, {words.begin(), words.end()}};
    run_on_another_thread(std::make_shared<Batch>(Batch{{launch}}));
    return;
  }
  run_on_this_thread(choice.length, ctrl_c,
                     [&](StopFlag& stop) { dispatch(*executable, choice, words, stop); });
}

double run_now(const std::shared_ptr<const Batch>& batch) {
  const Length length = length_of(*batch);
  const CtrlC ctrl_c = meaning_of_ctrl_c(length);
  if (ctrl_c == CtrlC::Asks) return run_on_another_thread(batch);
  double seconds = 0;
  run_on_this_thread(length, ctrl_c, [&](StopFlag& stop) { seconds = dispatch(*batch, stop); });
  return seconds;
}

}  // namespace lanewise::runtime
