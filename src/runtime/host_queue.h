// A queue whose batches run on a thread of the host.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>

#include "runtime/queue.h"

namespace lanewise::runtime {

/// Its thread starts with the first batch. That thread never releases a batch, because the owners
/// of its memory may need the host program's locks.
class HostQueue final : public Queue {
 public:
  HostQueue() = default;
  ~HostQueue() override;

  std::shared_ptr<Event> submit(std::shared_ptr<const Batch> batch) override;
  std::shared_ptr<Event> latest() override;
  void collect() override;
  void cancel() override;

 private:
  class HostEvent;
  struct Entry {
    std::shared_ptr<const Batch> batch;
    std::shared_ptr<HostEvent> event;
    bool dropped = false;
  };

  void start();
  void serve();
  void drop_unfinished();
  std::vector<Entry> take_finished();

  std::mutex mutex_;
  std::condition_variable bell_;
  std::deque<Entry> entries_;
  std::size_t finished_ = 0;  ///< How many entries at the front are over.
  std::atomic<bool> has_work_ = false;
  bool closing_ = false;
  std::exception_ptr failure_;
  StopFlag stop_ = 0;
  std::optional<pthread_t> thread_;
};

}  // namespace lanewise::runtime
