// Host memory that is kept for reuse, because touching fresh pages costs more than most kernels.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/device_memory.h"
#include "runtime/statistics.h"

namespace lanewise::runtime {

/// It must outlive its buffers. Any thread may call any member.
class MemoryPool {
 public:
  explicit MemoryPool(Statistics& statistics) : statistics_(statistics) {}

  /// Throws `std::bad_alloc`.
  std::shared_ptr<DeviceMemory> take(std::size_t bytes, Contents contents);
  /// Gives the memory that no buffer is using back to the system.
  void release();

 private:
  class Lease;

  std::shared_ptr<DeviceMemory> reuse(std::size_t bytes);
  void keep(std::shared_ptr<DeviceMemory> block);

  Statistics& statistics_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<DeviceMemory>> idle_;  ///< Oldest first.
};

}  // namespace lanewise::runtime
