#include "passes/common/apply_facts.h"

#include <bit>

#include "analysis/edge_tests.h"
#include "ir/constant.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using analysis::EdgeTest;
using analysis::Facts;
using enum Opcode;

constexpr int kDeepestPart = 12;

/// The condition without the parts that are proved, where an existing value says as much.
Value* prune(Function& function, Value* condition, const std::vector<EdgeTest>& proved,
             int depth = 0) {
  for (const EdgeTest& test : proved) {
    if (test.implies(condition)) return function.constant(kBool, 1);
  }
  const Op* both = made_by(condition, And);
  if (both == nullptr || depth == kDeepestPart) return condition;
  Value* left = prune(function, both->operands[0], proved, depth + 1);
  Value* right = prune(function, both->operands[1], proved, depth + 1);
  return is_true(left) ? right : is_true(right) ? left : condition;
}

void drop_edge_tests(Function& function, Op& op, const Facts& facts) {
  std::vector<EdgeTest> proved = analysis::find_edge_tests(function, op).tests;
  std::erase_if(proved, [&](const EdgeTest& test) {
    return facts.in_bounds(test.site) == Facts::Proved::No;
  });
  if (proved.empty()) return;
  Value*& condition = op.operands[op.is(Load) ? 1 : 0];
  condition = prune(function, condition, proved);
}

void floor_division(Function& function, Op& op, const Facts& facts) {
  if (op.result()->type != kInt) return;
  if (facts.range(op.operands[0]).low < 0 || facts.range(op.operands[1]).low < 1) return;
  const bool is_quotient = op.is(TruncDiv);
  op.opcode = is_quotient ? FloorDiv : Mod;
  const std::uint64_t divisor = op.operands[1]->is_constant ? op.operands[1]->bits : 0;
  if (!std::has_single_bit(divisor)) return;
  op.opcode = is_quotient ? Shr : And;
  op.operands[1] = function.constant(kInt, is_quotient ? std::countr_zero(divisor) : divisor - 1);
}

/// An integer that is narrowed and widened again is itself, if the narrow type holds it.
void drop_wrapping(Function& function, Op& op, const Facts& facts) {
  const Op* narrowing = made_by(op.operands[0], Cast);
  if (narrowing == nullptr || op.result()->type != kInt || narrowing->result()->type != kInt32)
    return;
  Value* whole = narrowing->operands[0];
  if (whole->type != kInt || !facts.range(whole).fits_int32()) return;
  op.opcode = Add;
  op.operands = {whole, function.constant(kInt, 0)};
}

void apply_in(Function& function, Region& region, const Facts& facts) {
  for (Op* op : region.ops) {
    for (Region* inner : op->regions) apply_in(function, *inner, facts);
    if (op->is(TruncDiv) || op->is(TruncRem)) floor_division(function, *op, facts);
    if (op->is(Cast)) drop_wrapping(function, *op, facts);
    if (op->is(Load) || op->is(If)) drop_edge_tests(function, *op, facts);
  }
}

}  // namespace

void apply_facts(Function& function, const Facts& facts) {
  apply_in(function, *function.body, facts);
}

}  // namespace lanewise::passes::inline common
