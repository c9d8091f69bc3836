#pragma once

#include <unordered_set>

#include "ir/function.h"

namespace lanewise::analysis {

/// The values in a `for` loop that may differ between iterations which run side by side, in lock
/// step. A counter of an inner loop does not, even if some lanes leave that loop early; its value
/// after the loop does.
class Varying {
 public:
  explicit Varying(const ir::Op& loop);

  bool operator()(const ir::Value* value) const { return values_.contains(value); }
  /// Code near a spin loop runs one lane at a time, so then everything counts as varying.
  bool may_spin() const { return everything_; }

 private:
  void visit(const ir::Region& region);
  void visit_control(const ir::Op& op);
  void mark(const ir::Value* value);

  std::unordered_set<const ir::Value*> values_;
  bool everything_;
};

}  // namespace lanewise::analysis
