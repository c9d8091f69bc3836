// What the runtime's own threads have in common: how they start, wait and survive a fork.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <thread>

namespace lanewise::runtime {

using Clock = std::chrono::steady_clock;

/// Long enough to span the Python between two launches, and so to save a wake-up.
inline constexpr std::chrono::microseconds kSpinTime{100};

/// Polls for at most `kSpinTime`. After `keep_core_for` it yields meanwhile, because the thread
/// that it waits for, or another library's, may need this very core.
template <typename Test>
bool spin_until(const Test& test, Clock::duration keep_core_for = {}) {
  if (test()) return true;
  const Clock::time_point start = Clock::now();
  while (!test()) {
    const Clock::duration waited = Clock::now() - start;
    if (waited > kSpinTime) return false;
    if (waited >= keep_core_for) std::this_thread::yield();
  }
  return true;
}

/// Starts a thread that leaves the process's signals to others and has the default floating-point
/// mode. Throws `std::system_error` if the system has no thread to give.
std::thread start_thread(const char* name, std::function<void()> body);

/// The process's one `State`, made on first use and never destroyed, since threads may be using it
/// at exit. A forked child has none of those threads, so it abandons the state and makes another.
template <typename State>
class PerProcess {
 public:
  static State& get() {
    if (State* state = current.load(std::memory_order_acquire)) return *state;
    if (!watching_forks.exchange(true)) pthread_atfork(nullptr, nullptr, abandon);
    auto fresh = std::make_unique<State>();
    State* rival = nullptr;
    return current.compare_exchange_strong(rival, fresh.get()) ? *fresh.release() : *rival;
  }

 private:
  static void abandon() { current.store(nullptr); }

  static inline std::atomic<State*> current = nullptr;
  static inline std::atomic<bool> watching_forks = false;
};

}  // namespace lanewise::runtime
