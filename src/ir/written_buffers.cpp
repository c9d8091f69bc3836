#include "ir/written_buffers.h"

#include <algorithm>

namespace lanewise::ir {

bool may_share_memory(const Function& function, const Value* first, const Value* second) {
  const Parameter* one = function.parameter_of(first);
  const Parameter* other = function.parameter_of(second);
  if (one == nullptr || other == nullptr) return first == second;
  return one->overlap_group == other->overlap_group;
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
  return std::ranges::any_of(
      written_, [&](const Value* written) { return may_share_memory(function_, written, buffer); });
}

}  // namespace lanewise::ir
