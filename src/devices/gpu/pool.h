// A device's memory, kept for reuse because a driver takes long to allocate and to free.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "devices/gpu/driver.h"

namespace lanewise::devices::gpu {

/// It must outlive its buffers. Any thread may call any member.
class Pool {
 public:
  Pool(runtime::RemoteDevice& device, Driver& driver) : device_(device), driver_(driver) {}

  /// Throws `runtime::OutOfMemory`.
  std::shared_ptr<runtime::DeviceMemory> take(std::size_t bytes);
  /// Gives the memory that no buffer is using back to the driver.
  void release();

 private:
  class Lease;
  /// Addresses by size. A block is a node, so that giving one back never allocates.
  using Blocks = std::multimap<std::size_t, Address>;
  using Block = Blocks::node_type;

  Block reuse(std::size_t bytes);
  Block allocate(std::size_t bytes);
  void keep(Block block) noexcept;

  runtime::RemoteDevice& device_;
  Driver& driver_;
  std::mutex mutex_;
  Blocks idle_;
};

}  // namespace lanewise::devices::gpu
