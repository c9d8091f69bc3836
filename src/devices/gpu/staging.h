// Copies on a device of the host's arrays, for the length of one launch.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/bound_tensors.h"
#include "runtime/remote.h"

namespace lanewise::devices::gpu {

/// Arrays that overlap lie in one copy, and so overlap there in the same way.
class Staging {
 public:
  /// Sends the operands, and points their `words` at the copies.
  Staging(runtime::RemoteDevice& device, std::vector<runtime::BoundTensor> operands,
          std::span<std::int64_t> words);

  /// Fetches the elements of the operands that are written, and nothing that lies between them.
  void write_back() const;

 private:
  struct Output {
    runtime::View original;
    runtime::View copy;
  };

  std::vector<std::shared_ptr<runtime::DeviceMemory>> buffers_;
  std::vector<Output> outputs_;
};

}  // namespace lanewise::devices::gpu
