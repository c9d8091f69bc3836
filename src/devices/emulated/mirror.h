// A launch's tensors, as they lie in the emulator's memory.
#pragma once

#include <span>
#include <vector>

#include "devices/emulated/runner.h"
#include "runtime/bound_tensors.h"
#include "runtime/statistics.h"

namespace lanewise::devices::emulated {

/// Tensors that overlap on the host overlap in the same way in the guest.
class Mirror {
 public:
  /// Copies the tensors in, and puts the guest's addresses in `words`.
  Mirror(Runner& runner, std::vector<runtime::BoundTensor> operands, std::span<std::int64_t> words,
         runtime::Statistics& statistics);

  /// Copies back the bytes that the kernel changed, and no others: those between a view's elements,
  /// and those that the kernel left alone, may be another thread's to write.
  void copy_back() const;

 private:
  struct Region {
    std::byte* original = nullptr;
    Shared copy;
    std::vector<std::byte> before;  ///< Empty unless the kernel writes to it.
  };

  runtime::Statistics& statistics_;
  std::vector<Region> regions_;
};

}  // namespace lanewise::devices::emulated
