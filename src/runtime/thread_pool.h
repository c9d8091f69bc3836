// Threads that help the caller through a range of chunks.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/executable.h"

namespace lanewise::runtime {

inline constexpr int kMaxThreads = 1024;

/// Work in numbered chunks, which may run in any order and at once.
class ChunkedWork {
 public:
  ChunkedWork() = default;
  ChunkedWork(const ChunkedWork&) = delete;
  ChunkedWork& operator=(const ChunkedWork&) = delete;
  virtual ~ChunkedWork() = default;

  /// Throws if the chunk fails. Gives false if it left early because the stop flag was raised.
  virtual bool run(std::int64_t chunk) = 0;
};

struct Schedule {
  std::int64_t chunks = 1;
  int threads = 1;  ///< At most this many, the caller included.
  /// Whether one chunk may wait for ever on another that has failed, as at a spin lock.
  bool chunks_may_wait = false;
};

struct Outcome {
  bool finished = true;     ///< False if the stop flag cut the work short.
  double busy_seconds = 0;  ///< Summed over the threads.
};

/// Each thread starts on the same share of the chunks every time, so that its data is still in its
/// cache, and then takes what is left of the others' shares. The caller never waits for a worker
/// that has not begun: on a busy machine it simply does that share too.
class ThreadPool {
 public:
  ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// Throws what the lowest failing chunk threw, and may raise `stop` to end the higher ones. While
  /// the workers are helping another caller, this one works alone.
  Outcome run(ChunkedWork& work, const Schedule& schedule, StopFlag& stop);

 private:
  class Job;
  struct Share;
  struct Worker;

  int hire(int workers);
  void serve(Worker& worker, int seat);
  bool enter();
  void leave();
  void close_and_wait();

  std::atomic<bool> taken_ = false;  ///< Its holder owns the next three members.
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Share> shares_;
  Job* job_ = nullptr;

  static constexpr std::uint32_t kOpen = 1U << 31;
  /// `kOpen` while workers may join the job, plus the number that are in it.
  alignas(64) std::atomic<std::uint32_t> gate_ = 0;
  std::atomic<bool> closing_ = false;
  std::mutex mutex_;
  std::condition_variable all_left_;
};

/// The pool that launches use. A forked child gets its own.
ThreadPool& shared_pool();

/// How many threads a launch may use: what was set, or else `LANEWISE_NUM_THREADS`, or else the
/// usable cores. Throws a Device error if the variable is not a number from 1 to `kMaxThreads`.
int thread_count();
void set_thread_count(int count);

}  // namespace lanewise::runtime
