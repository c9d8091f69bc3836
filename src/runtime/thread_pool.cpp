#include "runtime/thread_pool.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <limits>
#include <span>
#include <system_error>

#include "runtime/cpu_count.h"
#include "runtime/threads.h"
#include "support/text.h"

namespace lanewise::runtime {
namespace {

constexpr std::int64_t kNoChunk = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kClaiming = -1;
/// A worker usually ends its last chunk within this. A caller that yielded sooner could lose its
/// core to another process for milliseconds.
constexpr std::chrono::microseconds kLastChunkTime{20};

std::atomic<int> chosen_thread_count = 0;

int parse_thread_count(const std::string& text) {
  int count = 0;
  const char* last = text.data() + text.size();
  if (std::from_chars(text.data(), last, count).ptr != last || count < 1 || count > kMaxThreads) {
    throw Error(ErrorKind::Device, concat("LANEWISE_NUM_THREADS is '", text, "'"), {},
                concat("Set it to a whole number from 1 to ", kMaxThreads, ", or unset it."));
  }
  return count;
}

}  // namespace

/// One thread's chunks, and the chunk that the thread is running.
struct alignas(64) ThreadPool::Share {
  std::atomic<std::int64_t> next = 0;
  std::int64_t end = 0;
  std::atomic<std::int64_t> running = kNoChunk;
  Clock::duration busy{};
};

struct alignas(64) ThreadPool::Worker {
  std::atomic<bool> called = false;
  std::atomic<bool> asleep = false;
  std::mutex mutex;
  std::condition_variable bell;
  std::thread thread;

  void call() {
    called = true;
    if (!asleep) return;
    // The worker holds the lock from its last look at `called` until it sleeps.
    mutex.lock();
    mutex.unlock();
    bell.notify_one();
  }

  void await_call() {
    const auto is_called = [this] { return called.load(); };
    if (!spin_until(is_called)) {
      std::unique_lock lock(mutex);
      asleep = true;
      bell.wait(lock, is_called);
      asleep = false;
    }
    called = false;
  }
};

class ThreadPool::Job {
 public:
  Job(ChunkedWork& work, const Schedule& schedule, StopFlag& stop, std::span<Share> shares)
      : work_(work), chunks_may_wait_(schedule.chunks_may_wait), stop_(stop), shares_(shares) {
    const auto seats = std::ssize(shares);
    std::int64_t first = 0;
    for (std::int64_t seat = 0; seat < seats; ++seat) {
      Share& share = shares[seat];
      share.next.store(first, std::memory_order_relaxed);
      first += schedule.chunks / seats + (seat < schedule.chunks % seats ? 1 : 0);
      share.end = first;
      share.busy = {};
    }
  }

  void take_part(std::size_t seat) {
    if (seat >= shares_.size()) return;
    Share& own = shares_[seat];
    const Clock::time_point start = Clock::now();
    for (std::size_t step = 0; step < shares_.size(); ++step) {
      work_through(shares_[(seat + step) % shares_.size()], own);
    }
    own.running = kNoChunk;
    own.busy += Clock::now() - start;
    if (failed_chunk_ != kNoChunk) stop_chunks_above_failure();
  }

  Outcome finish() const {
    if (failure_) std::rethrow_exception(failure_);
    Clock::duration busy{};
    for (const Share& share : shares_) busy += share.busy;
    return {!cut_short_, std::chrono::duration<double>(busy).count()};
  }

 private:
  void work_through(Share& share, Share& own) {
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      own.running = kClaiming;
      const std::int64_t chunk = share.next++;
      if (chunk >= share.end) return;
      own.running = chunk;
      if (chunk > failed_chunk_) return;
      if (stop_ != 0 || !attempt(chunk)) {
        cut_short_ = true;
        return;
      }
    }
  }

  bool attempt(std::int64_t chunk) {
    try {
      return work_.run(chunk);
    } catch (const std::exception&) {
      const std::lock_guard lock(mutex_);
      if (chunk < failed_chunk_) {
        failed_chunk_ = chunk;
        failure_ = std::current_exception();
      }
      if (chunks_may_wait_) stop_ = 1;
      return true;
    }
  }

  /// Every chunk below the failure has been claimed by now. Once none is still running, the failure
  /// is the lowest, and a chunk above it that never ends must not hold it up.
  void stop_chunks_above_failure() {
    const auto is_below = [this](const Share& share) { return share.running < failed_chunk_; };
    if (std::ranges::none_of(shares_, is_below)) stop_ = 1;
  }

  ChunkedWork& work_;
  bool chunks_may_wait_;
  StopFlag& stop_;
  std::span<Share> shares_;
  std::atomic<bool> cut_short_ = false;
  std::atomic<std::int64_t> failed_chunk_ = kNoChunk;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

ThreadPool::ThreadPool() = default;

ThreadPool::~ThreadPool() {
  closing_ = true;
  for (const auto& worker : workers_) {
    worker->call();
    worker->thread.join();
  }
}

Outcome ThreadPool::run(ChunkedWork& work, const Schedule& schedule, StopFlag& stop) {
  const auto wanted = static_cast<int>(std::min<std::int64_t>(schedule.threads, schedule.chunks));
  if (wanted <= 1 || taken_.exchange(true, std::memory_order_acquire)) {
    Share share;
    Job job(work, schedule, stop, {&share, 1});
    job.take_part(0);
    return job.finish();
  }
  const auto release = [](std::atomic<bool>* taken) { taken->store(false); };
  const std::unique_ptr<std::atomic<bool>, decltype(release)> held(&taken_, release);

  const int helpers = hire(wanted - 1);
  Job job(work, schedule, stop, std::span(shares_).first(helpers + 1));
  job_ = &job;
  gate_ = kOpen;
  for (int helper = 0; helper < helpers; ++helper) workers_[helper]->call();
  job.take_part(0);
  close_and_wait();
  return job.finish();
}

/// Gives how many there are, which is fewer if the system refuses a thread.
int ThreadPool::hire(int workers) {
  if (std::ssize(shares_) <= workers) shares_ = std::vector<Share>(workers + 1);
  workers_.reserve(workers);
  while (std::ssize(workers_) < workers) {
    auto worker = std::make_unique<Worker>();
    const auto seat = static_cast<int>(workers_.size()) + 1;
    try {
      worker->thread =
          start_thread("lanewise-pool", [this, &self = *worker, seat] { serve(self, seat); });
    } catch (const std::system_error&) {
      return seat - 1;
    }
    workers_.push_back(std::move(worker));
  }
  return workers;
}

void ThreadPool::serve(Worker& worker, int seat) {
  while (!closing_) {
    worker.await_call();
    if (!enter()) continue;
    job_->take_part(seat);
    leave();
  }
}

bool ThreadPool::enter() {
  std::uint32_t gate = gate_;
  while ((gate & kOpen) != 0) {
    if (gate_.compare_exchange_weak(gate, gate + 1)) return true;
  }
  return false;
}

void ThreadPool::leave() {
  if (--gate_ != 0) return;
  const std::lock_guard lock(mutex_);
  all_left_.notify_one();
}

void ThreadPool::close_and_wait() {
  gate_ -= kOpen;
  const auto is_empty = [this] { return gate_ == 0; };
  if (spin_until(is_empty, kLastChunkTime)) return;
  std::unique_lock lock(mutex_);
  all_left_.wait(lock, is_empty);
}

ThreadPool& shared_pool() {
  return PerProcess<ThreadPool>::get();
}

int thread_count() {
  if (const int chosen = chosen_thread_count; chosen != 0) return chosen;
  struct Default {
    const char* text = std::getenv("LANEWISE_NUM_THREADS");
    int count = text != nullptr && *text != '\0' ? parse_thread_count(text)
                                                 : std::min(usable_cores(), kMaxThreads);
  };
  return PerProcess<Default>::get().count;
}

void set_thread_count(int count) {
  ensure(count >= 1 && count <= kMaxThreads, "a thread count is out of range");
  chosen_thread_count = count;
}

}  // namespace lanewise::runtime
