#pragma once

#include <unordered_map>

#include "analysis/interval.h"
#include "ir/function.h"

namespace lanewise::analysis {

/// What the last few ops before an integer allow it to be, by their types and constants alone, as
/// in `min(n - first, 256)`. It needs no launch, and so serves a pass at any stage.
class EvidentRanges {
 public:
  Interval of(const ir::Value* value, int depth = 0);
  /// Before any question.
  void assume(const ir::Value* value, Interval range) { known_[value] = range; }

 private:
  std::unordered_map<const ir::Value*, Interval> known_;
};

}  // namespace lanewise::analysis
