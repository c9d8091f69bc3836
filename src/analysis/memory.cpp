#include "analysis/memory.h"

#include "ir/written_buffers.h"

namespace lanewise::analysis {

using namespace ir;

Overlap overlap(const Function& function, const Value* first, const Value* second) {
  if (!may_share_memory(function, first, second)) return Overlap::None;
  const Parameter* one = function.parameter_of(first);
  const Parameter* other = function.parameter_of(second);
  if (one == nullptr || other == nullptr) return Overlap::Same;
  // A view may hold an element twice, as a broadcast does.
  if (one == other) return one->strided && one->overlap_shifted ? Overlap::Unknown : Overlap::Same;
  return one->overlap_shifted || other->overlap_shifted ? Overlap::Unknown : Overlap::Same;
}

}  // namespace lanewise::analysis
