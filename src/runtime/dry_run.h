// A launch that can be run any number of times without touching the user's tensors.
#pragma once

#include <memory>
#include <vector>

#include "runtime/bound_tensors.h"
#include "runtime/queue.h"

namespace lanewise::runtime {

/// Every tensor that the launch writes, and every one that overlaps those, is moved to a copy with
/// the same strides, overlap and place in a page.
class DryRun {
 public:
  /// Throws `std::bad_alloc`.
  DryRun(BoundLaunch launch, const ir::Specialization& specialization);

  const std::shared_ptr<const Batch>& batch() const { return batch_; }
  /// Makes the copies equal to the user's tensors. It must come before each run.
  void reset() const;

 private:
  struct Copy {
    View original;
    View stand_in;
  };

  std::vector<Copy> copies_;
  std::shared_ptr<const Batch> batch_;
};

}  // namespace lanewise::runtime
