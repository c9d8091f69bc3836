#pragma once

#include <vector>

#include "ir/function.h"

namespace lanewise::ir {

/// False if a write to one of the two buffers cannot change the other.
bool may_share_memory(const Function& function, const Value* first, const Value* second);

/// The buffers that a region writes.
class WrittenBuffers {
 public:
  WrittenBuffers(const Function& function, const Region& region);

  /// Whether the region may change what `buffer` holds, through it or through another.
  bool may_change(const Value* buffer) const;

 private:
  const Function& function_;
  std::vector<const Value*> written_;
};

}  // namespace lanewise::ir
