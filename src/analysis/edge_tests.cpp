#include "analysis/edge_tests.h"

#include "ir/constant.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

namespace {

constexpr int kDeepestPart = 8;
constexpr int kMostParts = 1 << kDeepestPart;

void split_conjunction(Value* condition, Values& parts, int depth = 0) {
  const Op* both = made_by(condition, And);
  if (both == nullptr || depth == kDeepestPart) return parts.push_back(condition);
  for (Value* operand : both->operands) split_conjunction(operand, parts, depth + 1);
}

const Op* guarded_load(const Op& op) {
  if (op.is(Load)) return &op;
  if (!op.is(If) || op.results.size() != 1) return nullptr;
  return made_by(op.regions[0]->yields[0], MatrixLoad);
}

bool is_limit_of(const Value* limit, const Value* buffer) {
  if (buffer->producer != nullptr) return limit->is_constant;
  return made_by(limit, Size) != nullptr || made_by(limit, Extent) != nullptr;
}

}  // namespace

bool EdgeTest::implies(const Value* condition) const {
  if (const Op* above = made_by(condition, Le)) {
    return constant_integer(above->operands[0]) == 0 && above->operands[1] == index;
  }
  const Op* below = made_by(condition, Lt);
  return below != nullptr && below->operands[0] == index && below->operands[1] == limit;
}

EdgeTests find_edge_tests(const Function& function, const Op& op) {
  EdgeTests found;
  const Op* load = function.bounds == BoundsMode::Zero ? guarded_load(op) : nullptr;
  if (load == nullptr) return found;
  split_conjunction(op.is(Load) ? op.mask() : op.operands[0], found.others);
  std::int64_t site = -std::int64_t{op.result()->id} * kMostParts;
  for (const Value* part : found.others) {
    const Op* below = made_by(part, Lt);
    if (below == nullptr || below->operands[0]->type != kInt) continue;
    if (!is_limit_of(below->operands[1], load->buffer())) continue;
    found.tests.push_back({--site, below->operands[0], below->operands[1]});
  }
  for (const EdgeTest& test : found.tests) {
    std::erase_if(found.others, [&](const Value* part) { return test.implies(part); });
  }
  return found;
}

}  // namespace lanewise::analysis
