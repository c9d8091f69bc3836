#include "devices/sim/lifetimes.h"

#include <ranges>

namespace lanewise::devices::sim {

Lifetimes::Lifetimes(const ir::Function& function)
    : matters_(function.value_count()), last_user_(function.value_count()) {
  visit(*function.body);
  find_what_matters(*function.body);
  ir::walk(*function.body, [&](const ir::Op& op) {
    for (const ir::Value* result : op.results) ending_[last_user_[result->id]].push_back(result);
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
    for (const ir::Value* result : op->results) last_user_[result->id] = op;
  }
  current_[&region] = nullptr;
  for (const ir::Value* yield : region.yields) use(yield);
}

void Lifetimes::use(const ir::Value* value) {
  last_user_[value->id] = current_[value->region];
}

void Lifetimes::find_what_matters(const ir::Region& region) {
  for (const ir::Value* yield : region.yields) matters_[yield->id] = true;
  for (const ir::Op* op : std::views::reverse(region.ops)) {
    if (op->has(ir::kPure) && !matters(op->result())) continue;
    for (const ir::Value* operand : op->operands) matters_[operand->id] = true;
    for (const ir::Region* inner : op->regions) find_what_matters(*inner);
  }
}

}  // namespace lanewise::devices::sim
