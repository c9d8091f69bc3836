#include "devices/sim/lifetimes.h"

namespace lanewise::sim {

Lifetimes::Lifetimes(const ir::Function& function)
    : used_(function.value_count()), last_user_(function.value_count()) {
  visit(*function.body);
  ir::walk(*function.body, [&](const ir::Op& op) {
    for (const ir::Value* result : op.results) {
      ending_[is_used(result) ? last_user_[result->id] : &op].push_back(result);
    }
  });
}

std::span<const ir::Value* const> Lifetimes::ending_at(const ir::Op& op) const {
  const auto found = ending_.find(&op);
  if (found == ending_.end()) return {};
  return found->second;
}

void Lifetimes::visit(const ir::Region& region) {
  for (const ir::Op* op : region.ops) {
    current_[&region] = op;
    for (const ir::Value* operand : op->operands) use(operand);
    for (const ir::Region* inner : op->regions) visit(*inner);
  }
  current_[&region] = nullptr;
  for (const ir::Value* yield : region.yields) use(yield);
}

void Lifetimes::use(const ir::Value* value) {
  used_[value->id] = true;
  last_user_[value->id] = current_[value->region];
}

}  // namespace lanewise::sim
