// Addresses for a driver whose buffers have only handles.
#pragma once

#include <map>
#include <mutex>

#include "devices/gpu/driver.h"

namespace lanewise::devices::gpu {

/// Any thread may call any member.
class AddressMap {
 public:
  struct Place {
    void* handle;
    std::size_t offset;
  };

  Address add(void* handle, std::size_t bytes);
  /// Gives the handle.
  void* remove(Address address) noexcept;
  Place find(Address address);

 private:
  struct Entry {
    void* handle;
    std::size_t bytes;
  };

  std::mutex mutex_;
  std::map<Address, Entry> entries_;
  Address next_ = 0;
};

}  // namespace lanewise::devices::gpu
