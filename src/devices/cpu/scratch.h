// The working memory of the programs that one thread is running.
#pragma once

#include <memory>

#include "runtime/device_memory.h"

namespace lanewise::devices::cpu {

/// Borrows the thread's scratch memory, so that a launch made from within a `print` gets other
/// memory. Throws `std::bad_alloc`.
class Scratch {
 public:
  explicit Scratch(std::size_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  void* address() const { return buffer_ ? buffer_->address() : nullptr; }

 private:
  std::shared_ptr<runtime::DeviceMemory> buffer_;
};

}  // namespace lanewise::devices::cpu
