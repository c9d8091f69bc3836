#include "runtime/host_queue.h"

#include <system_error>
#include <utility>

#include "runtime/dispatch.h"
#include "runtime/threads.h"

namespace lanewise::runtime {

class HostQueue::HostEvent final : public Event {
 public:
  bool wait(std::chrono::nanoseconds patience) override {
    const auto is_over = [this] { return over_.load(); };
    if (is_over() || patience <= patience.zero()) return is_over();
    if (spin_until(is_over)) return true;
    std::unique_lock lock(mutex_);
    return bell_.wait_for(lock, patience, is_over);
  }

  double seconds() const override { return seconds_; }

  void finish(double seconds) {
    const std::lock_guard lock(mutex_);
    seconds_ = seconds;
    over_ = true;
    bell_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable bell_;
  std::atomic<bool> over_ = false;
  double seconds_ = 0;
};

HostQueue::~HostQueue() {
  if (!thread_) return;
  cancel();
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  bell_.notify_one();
  pthread_join(*thread_, nullptr);
}

std::shared_ptr<Event> HostQueue::submit(std::shared_ptr<const Batch> batch) {
  auto event = std::make_shared<HostEvent>();
  std::vector<Entry> released;  // They die after the lock has been let go.
  {
    const std::lock_guard lock(mutex_);
    if (!thread_) start();
    released = take_finished();
    entries_.push_back({std::move(batch), event, failure_ != nullptr});
    has_work_ = true;
    set_settled(false);
  }
  bell_.notify_one();
  return event;
}

std::shared_ptr<Event> HostQueue::latest() {
  const std::lock_guard lock(mutex_);
  return has_work_ ? entries_.back().event : nullptr;
}

void HostQueue::collect() {
  std::vector<Entry> released;
  std::exception_ptr failure;
  {
    const std::lock_guard lock(mutex_);
    released = take_finished();
    failure = std::exchange(failure_, nullptr);
    set_settled(entries_.empty());
  }
  if (failure) std::rethrow_exception(failure);
}

void HostQueue::cancel() {
  const std::lock_guard lock(mutex_);
  drop_unfinished();
  stop_ = 1;
}

void HostQueue::drop_unfinished() {
  for (std::size_t index = finished_; index < entries_.size(); ++index) {
    entries_[index].dropped = true;
  }
}

std::vector<HostQueue::Entry> HostQueue::take_finished() {
  std::vector<Entry> taken;
  taken.reserve(finished_);
  for (; finished_ > 0; --finished_) {
    taken.push_back(std::move(entries_.front()));
    entries_.pop_front();
  }
  return taken;
}

void HostQueue::start() {
  const auto body = [](void* self) noexcept -> void* {
    static_cast<HostQueue*>(self)->serve();
    return nullptr;
  };
  pthread_t thread{};
  const int refusal = rt_start_thread(&thread, "lanewise-queue", body, this);
  if (refusal != 0) throw std::system_error(refusal, std::generic_category());
  thread_ = thread;
}

void HostQueue::serve() {
  while (true) {
    spin_until([this] { return has_work_.load(); });
    std::unique_lock lock(mutex_);
    bell_.wait(lock, [this] { return has_work_ || closing_; });
    if (!has_work_) return;

    // A deque's elements stay where they are while others come and go at its ends.
    const Entry& entry = entries_[finished_];
    double seconds = 0;
    if (!entry.dropped) {
      stop_ = 0;
      std::exception_ptr failure;
      lock.unlock();
      try {
        seconds = dispatch(*entry.batch, stop_);
      } catch (const std::exception&) {
        failure = std::current_exception();
      }
      lock.lock();
      // Whoever cancelled the batch has no use for its error.
      if (failure && !entry.dropped) {
        failure_ = std::move(failure);
        drop_unfinished();
      }
    }
    has_work_ = ++finished_ < entries_.size();
    entry.event->finish(seconds);
  }
}

}  // namespace lanewise::runtime
