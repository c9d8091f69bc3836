#include "devices/gpu/stream.h"

#include <algorithm>
#include <cstddef>
#include <thread>
#include <utility>

#include "devices/gpu/fork.h"
#include "runtime/dispatch.h"
#include "runtime/threads.h"
#include "support/text.h"

namespace lanewise::devices::gpu {
namespace {

using std::chrono::nanoseconds;
using namespace std::chrono_literals;

constexpr std::size_t kPrintBytes = Stream::kPrintCapacity * sizeof(std::int64_t);

/// Fewer than a driver queues before it makes the host wait.
constexpr std::size_t kMostLaunches = 256;
constexpr double kMostQueuedOperations = 1e10;
/// These are over before anyone could miss Ctrl-C, so the driver may do the waiting.
constexpr double kMostUnwatchedOperations = 2e8;

constexpr nanoseconds kLongestNap = 2ms;
constexpr nanoseconds kPatienceAtCtrlC = 200ms;
constexpr nanoseconds kPatienceAfterwards = 5s;

}  // namespace

runtime::RemoteDevice::Turn Stream::take_turn() {
  refuse_if_forked();
  runtime::RemoteDevice::Turn turn(mutex_);
  if (!is_abandoned_ || end_abandoned_burst(kPatienceAfterwards)) return turn;
  throw Error(ErrorKind::Device,
              concat("device '", driver_.properties().target.name,
                     "' is still running a launch that was interrupted"),
              {}, "Try again once it has ended. If it never does, restart the process.");
}

Address Stream::clean_status(bool prints) {
  if (!status_) status_ = driver_.allocate_flags(sizeof(emit::c_family::Status) + kPrintBytes);
  if (!is_status_clean_) {
    const emit::c_family::Status clean{.print_capacity = kPrintCapacity};
    driver_.write(*status_, std::as_bytes(std::span(&clean, 1)));
    is_status_clean_ = true;
  }
  if (prints) driver_.zero(*status_ + sizeof(emit::c_family::Status), kPrintBytes);
  return *status_;
}

emit::c_family::Status Stream::read_status() {
  emit::c_family::Status status;
  is_status_clean_ = false;
  driver_.read(std::as_writable_bytes(std::span(&status, 1)), *status_);
  is_status_clean_ = status.stop == 0 && status.failed == 0 && status.print_words == 0;
  return status;
}

std::vector<std::int64_t> Stream::read_print_words(const emit::c_family::Status& status) {
  std::vector<std::int64_t> words(std::min(status.print_words, kPrintCapacity));
  if (!words.empty()) {
    driver_.read(std::as_writable_bytes(std::span(words)),
                 *status_ + sizeof(emit::c_family::Status));
  }
  return words;
}

void Stream::launch(const std::shared_ptr<Kernel>& kernel, const emit::c_family::Dispatch& dispatch,
                    std::span<const std::int64_t> words, std::span<const Address> buffers,
                    double operations) {
  kernels_.push_back(kernel);
  operations_ += operations;
  driver_.launch(*kernel, dispatch, words, buffers);
}

bool Stream::is_full() const {
  return kernels_.size() >= kMostLaunches || operations_ >= kMostQueuedOperations;
}

double Stream::finish(const runtime::StopFlag& stop) {
  if (kernels_.empty()) return 0;
  if (operations_ > kMostUnwatchedOperations && !poll(stop, nanoseconds::max())) {
    throw runtime::interruption();
  }
  return end_burst();
}

void Stream::give_up() noexcept {
  // Even launches that have finished may have left a failure that nobody has read.
  is_status_clean_ = false;
  if (kernels_.empty()) return;
  is_abandoned_ = true;
  try {
    driver_.raise_flag(*status_ + offsetof(emit::c_family::Status, stop));
    end_abandoned_burst(kPatienceAtCtrlC);
  } catch (const std::exception&) {
    return;  // The caller has an error already, and the next turn tries again.
  }
}

bool Stream::poll(const runtime::StopFlag& stop, nanoseconds patience) {
  const runtime::Clock::time_point start = runtime::Clock::now();
  if (runtime::spin_until([this] { return driver_.has_finished(); })) return true;
  while (!driver_.has_finished()) {
    const nanoseconds waited = runtime::Clock::now() - start;
    if (stop.load(std::memory_order_relaxed) != 0 || waited > patience) return false;
    // The wait is then only a few percent longer than the work.
    std::this_thread::sleep_for(std::min(waited / 32, kLongestNap));
  }
  return true;
}

double Stream::end_burst() {
  const std::vector<std::shared_ptr<Kernel>> running = std::exchange(kernels_, {});
  operations_ = 0;
  is_abandoned_ = false;
  return driver_.finish();
}

bool Stream::end_abandoned_burst(nanoseconds patience) {
  bool is_over = true;
  // Nobody wants this work, or its errors. One that has broken the device will come again.
  const auto ignoring_errors = [](const auto& step) {
    try {
      step();
    } catch (const std::exception&) {
      return;
    }
  };
  ignoring_errors([&] { is_over = poll(runtime::StopFlag(0), patience); });
  if (is_over) ignoring_errors([this] { end_burst(); });
  return is_over;
}

}  // namespace lanewise::devices::gpu
