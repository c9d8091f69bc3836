#include "analysis/memory.h"

#include <algorithm>

namespace lanewise::analysis {

using namespace ir;

Overlap overlap(const Function& function, const Value* first, const Value* second) {
  const Parameter* one = function.parameter_of(first);
  const Parameter* other = function.parameter_of(second);
  if (one == nullptr || other == nullptr) return first == second ? Overlap::Same : Overlap::None;
  // A view may hold an element twice, as a broadcast does.
  if (one == other) return one->strided && one->overlap_shifted ? Overlap::Unknown : Overlap::Same;
  if (one->overlap_group != other->overlap_group) return Overlap::None;
  return one->overlap_shifted || other->overlap_shifted ? Overlap::Unknown : Overlap::Same;
}

WrittenBuffers::WrittenBuffers(const Function& function, const Region& region)
    : function_(function) {
  walk(region, [&](const Op& op) {
    if (op.has(kWrites) && std::ranges::find(written_, op.buffer()) == written_.end()) {
      written_.push_back(op.buffer());
    }
  });
}

bool WrittenBuffers::may_change(const Value* buffer) const {
  return std::ranges::any_of(written_, [&](const Value* written) {
    return overlap(function_, written, buffer) != Overlap::None;
  });
}

}  // namespace lanewise::analysis
