// Which buffers may share memory, and which the function writes.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/function.h"

namespace lanewise::analysis {

enum class Overlap : std::uint8_t {
  None,
  Same,     ///< Equal indices name one element, and different indices different elements.
  Unknown,  ///< Any two indices may name one element.
};

Overlap overlap(const ir::Function& function, const ir::Value* first, const ir::Value* second);

/// The buffers that a region writes.
class WrittenBuffers {
 public:
  WrittenBuffers(const ir::Function& function, const ir::Region& region);

  /// Whether the region may change what `buffer` holds, through it or through another.
  bool may_change(const ir::Value* buffer) const;

 private:
  const ir::Function& function_;
  std::vector<const ir::Value*> written_;
};

}  // namespace lanewise::analysis
