// The one line of work on a device: whose turn it is, and the launches that have not finished.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "devices/gpu/driver.h"

namespace lanewise::devices::gpu {

/// All but `take_turn` need the turn. Whoever launches calls `finish` or `give_up` in that turn.
class Stream {
 public:
  /// The 64-bit words of a launch's prints.
  static constexpr std::uint32_t kPrintCapacity = 1 << 19;

  explicit Stream(Driver& driver) : driver_(driver) {}

  /// Throws a Device error in a forked child, or if an interrupted launch will not end.
  runtime::RemoteDevice::Turn take_turn();

  /// The status buffer, ready for a launch. If the launch prints, none may be unfinished.
  Address clean_status(bool prints);
  /// After `finish`.
  emit::c_family::Status read_status();
  std::vector<std::int64_t> read_print_words(const emit::c_family::Status& status);

  /// `operations` is an estimate, and infinite for a kernel that may never end.
  void launch(const std::shared_ptr<Kernel>& kernel, const emit::c_family::Dispatch& dispatch,
              std::span<const std::int64_t> words, std::span<const Address> buffers,
              double operations);
  /// Whether so much is unfinished that Ctrl-C, or a driver's watchdog, should have its chance.
  bool is_full() const;
  /// Waits for all launches and gives the seconds that they took, or throws once `stop` is raised.
  double finish(const runtime::StopFlag& stop);
  /// Asks the unfinished launches to end. The next turn waits for those that have not.
  void give_up() noexcept;

 private:
  /// Gives false if `stop` was raised, or `patience` ran out.
  bool poll(const runtime::StopFlag& stop, std::chrono::nanoseconds patience);
  double end_burst();
  bool end_abandoned_burst(std::chrono::nanoseconds patience);

  Driver& driver_;
  std::recursive_mutex mutex_;

  std::optional<Address> status_;
  bool is_status_clean_ = false;

  /// One for each unfinished launch, so that none is unloaded while it runs.
  std::vector<std::shared_ptr<Kernel>> kernels_;
  double operations_ = 0;
  bool is_abandoned_ = false;
};

}  // namespace lanewise::devices::gpu
