// Memory that kernels work on.
#pragma once

#include <cstddef>
#include <memory>

#include "support/scopes.h"

namespace lanewise::runtime {

inline constexpr std::size_t kBufferAlignment = 64;

/// One allocation. Each kind of device derives its own, which frees the memory when it dies.
class DeviceMemory : Immovable {
 public:
  DeviceMemory(std::byte* address, std::size_t bytes) : address_(address), bytes_(bytes) {}
  virtual ~DeviceMemory() = default;

  /// What a tensor's argument word counts from. The host may follow it only on a device that
  /// `shares_host_memory()`.
  std::byte* address() const { return address_; }
  std::size_t bytes() const { return bytes_; }

  /// Says that the host may write to any of it from now on, for a device that tracks writes.
  virtual void expose() {}

 private:
  std::byte* address_;
  std::size_t bytes_;
};

enum class Contents : bool { Undefined, Zero };

/// Aligned to `kBufferAlignment`. Throws `std::bad_alloc`.
std::shared_ptr<DeviceMemory> allocate_host(std::size_t bytes, Contents contents);

}  // namespace lanewise::runtime
