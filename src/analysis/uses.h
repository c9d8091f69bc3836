#pragma once

#include <vector>

#include "ir/function.h"

namespace lanewise::analysis {

/// How many operands and yields name each value.
class Uses {
 public:
  explicit Uses(const ir::Function& function) : counts_(function.value_count()) {
    ir::walk(*function.body, [&](const ir::Op& op) {
      for (const ir::Value* operand : op.operands) ++counts_[operand->id];
      for (const ir::Region* region : op.regions) {
        for (const ir::Value* yielded : region->yields) ++counts_[yielded->id];
      }
    });
  }

  int count(const ir::Value* value) const { return counts_[value->id]; }

 private:
  std::vector<int> counts_;
};

/// Calls `visit` on every operand and yield in `op`, and in the ops within it.
template <typename Visit>
void for_each_use(const ir::Op& op, const Visit& visit) {
  for (ir::Value* operand : op.operands) visit(operand);
  for (const ir::Region* region : op.regions) {
    for (const ir::Op* inner : region->ops) for_each_use(*inner, visit);
    for (ir::Value* yielded : region->yields) visit(yielded);
  }
}

}  // namespace lanewise::analysis
