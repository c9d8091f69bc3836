// Devices with memory of their own, which the host reaches only by transfers.
//
// An address in such memory is the device's own address with the device's number above it. So it
// says where it is, it never overlaps the host's or another device's, and views, overlap tests and
// the tape need not tell the kinds apart.
#pragma once

#include <bit>
#include <cstdint>
#include <mutex>
#include <new>
#include <span>
#include <stdexcept>

#include "runtime/device.h"
#include "runtime/remote_executable.h"

namespace lanewise::runtime {

/// An address as a device's driver knows it.
using DeviceAddress = std::uint64_t;
inline constexpr int kDeviceAddressBits = 56;

/// Whether the host may not follow it. The two highest bits are 01, as in no pointer.
inline bool is_remote(const std::byte* address) {
  return std::bit_cast<std::uintptr_t>(address) >> 62 == 1;
}

inline DeviceAddress device_address(const std::byte* address) {
  return std::bit_cast<std::uintptr_t>(address) & ((DeviceAddress{1} << kDeviceAddressBits) - 1);
}

/// A `std::bad_alloc` that says what ran out.
class OutOfMemory final : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& cause) : cause_(cause) {}
  const char* what() const noexcept override { return cause_.what(); }

 private:
  std::runtime_error cause_;  // Unlike a string, it can be copied without throwing.
};

/// Its launches take arrays in the host's memory too, which they copy there and back.
class RemoteDevice : public Device {
 public:
  using Turn = std::unique_lock<std::recursive_mutex>;

  explicit RemoteDevice(std::string name);
  /// The device whose memory holds a remote address.
  static RemoteDevice& at(const std::byte* address);
  std::byte* remote_address(DeviceAddress address) const;

  bool shares_host_memory() const final { return false; }

  /// These take remote addresses, and have finished when they return.
  virtual void write(std::byte* to, std::span<const std::byte> from) = 0;
  virtual void read(std::span<std::byte> to, const std::byte* from) = 0;
  /// The two ranges do not overlap.
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  /// Keeps the launches and transfers of other threads out while it lives.
  virtual Turn take_turn() = 0;

 private:
  std::uintptr_t number_;
};

}  // namespace lanewise::runtime
