// Running launches and waiting for queues on behalf of an interpreter: who holds its lock, and what
// Ctrl-C does. Every function here is called with that lock.
#pragma once

#include <functional>
#include <vector>

#include "runtime/queue.h"
#include "support/scopes.h"

namespace lanewise::runtime {

enum class CtrlC : std::uint8_t {
  Unheeded,  ///< It is not this launch's business.
  Stops,     ///< It may stop the launch at once.
  Asks,      ///< Only the user's handler knows whether the launch is to go on.
};

/// The program that the runtime is part of. The defaults suit one with no lock and no handlers.
struct Embedder {
  void* (*unlock)() = []() -> void* { return nullptr; };
  void (*relock)(void* state) = [](void*) {};
  bool (*has_other_threads)() = [] { return false; };
  /// Throws what a handler throws.
  void (*run_signal_handlers)() = [] {};
  CtrlC (*meaning_of_ctrl_c)() = [] { return CtrlC::Unheeded; };
  /// Runs any of the jobs, the last first, on that many threads. It drops what they throw.
  void (*compile_together)(const std::vector<std::function<void()>>& jobs,
                           int threads) = [](const std::vector<std::function<void()>>&, int) {};
};
inline constinit Embedder embedder;

/// Lets the embedder's other threads run while it lives.
class Unlocked : Immovable {
 public:
  Unlocked() : state_(embedder.unlock()) {}
  ~Unlocked() { embedder.relock(state_); }

 private:
  void* state_;
};

/// Whether this thread is in the embedder's code that a running kernel has called, by printing.
inline constinit thread_local bool is_in_kernel = false;

/// Whether the user's code could run, and so free an array, before a launch of this length has
/// ended: another thread's, a signal's handler, or what the kernel's `print` calls.
inline bool needs_pins(Length length) {
  return length == Length::Bounded ? embedder.has_other_threads() : length == Length::Long;
}

/// Waits for all that has been queued so far. If a signal handler throws, it cancels that work.
void drain(Queue& queue);
/// Drains the queue, and throws the error of a queued launch that failed. A GPU may go on to use
/// the host's arrays, so for its queue it does the same to the host's first.
void synchronize(Queue& queue);
/// Submits a batch. One that a GPU runs on the host's arrays is over when this returns, because the
/// host's own queue and launches would not wait for it.
void submit(Queue& queue, const std::shared_ptr<const Batch>& batch);

/// Runs a launch to its end. The caller syncs the device's queue first.
void run_now(const std::shared_ptr<Executable>& executable, const Choice& choice, Words words);
/// The same for a batch. Gives the seconds that it took on the device.
double run_now(const std::shared_ptr<const Batch>& batch);

}  // namespace lanewise::runtime
