// What the runtime's own threads have in common: how they wait and survive a fork.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

#include "rt/pool.h"

namespace lanewise::runtime {

using Clock = std::chrono::steady_clock;

inline constexpr std::chrono::nanoseconds kSpinTime{kRtSpinNanoseconds};

/// Polls for at most `kSpinTime`. It yields meanwhile, because the thread that it waits for, or
/// another library's, may need this very core.
template <typename Test>
bool spin_until(const Test& test) {
  if (test()) return true;
  const Clock::time_point start = Clock::now();
  while (!test()) {
    if (Clock::now() - start > kSpinTime) return false;
    std::this_thread::yield();
  }
  return true;
}

/// The one `State`, made on first use and never destroyed, because other threads may still be
/// launching at exit.
template <typename State>
State& immortal() {
  static State& state = *std::make_unique<State>().release();
  return state;
}

/// The same for each process. A forked child has none of its parent's threads, so it abandons the
/// state and makes another.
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
