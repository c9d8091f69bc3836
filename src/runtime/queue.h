// Work that a device does in order while the host goes on.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/executable.h"
#include "support/scopes.h"

namespace lanewise::runtime {

/// Launches that run in order, the whole list `repeats` times.
struct Batch {
  std::vector<BoundLaunch> launches;
  std::int64_t repeats = 1;
};

/// The end of one submitted batch.
class Event : Immovable {
 public:
  virtual ~Event() = default;

  /// Whether the batch finished, failed or was dropped within `patience`.
  virtual bool wait(std::chrono::nanoseconds patience) = 0;
  /// The time that the batch took on the device, once `wait` has given true.
  virtual double seconds() const = 0;
};

/// Any thread may call any member. Waits are bounded, so that callers can attend to signals.
class Queue : Immovable {
 public:
  virtual ~Queue() = default;

  /// After a batch fails, later ones are dropped until `collect` has thrown the failure.
  virtual std::shared_ptr<Event> submit(std::shared_ptr<const Batch> batch) = 0;
  /// The event of the latest batch, or null if nothing is waiting or running.
  virtual std::shared_ptr<Event> latest() = 0;
  /// Releases finished batches on the calling thread, and throws the failure if there was one.
  virtual void collect() = 0;
  /// Stops the running batch and drops the waiting ones.
  virtual void cancel() = 0;

  /// Whether there is nothing to wait for or to collect.
  bool is_settled() const { return settled_.load(std::memory_order_acquire); }

 protected:
  void set_settled(bool settled) { settled_.store(settled, std::memory_order_release); }

 private:
  std::atomic<bool> settled_ = true;
};

}  // namespace lanewise::runtime
