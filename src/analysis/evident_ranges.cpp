#include "analysis/evident_ranges.h"

#include <algorithm>

#include "ir/constant.h"

namespace lanewise::analysis {

using namespace ir;

namespace {

constexpr int kDeepestOp = 16;

}  // namespace

Interval EvidentRanges::of(const Value* value, int depth) {
  if (const auto constant = constant_integer(value)) return Interval::exactly(*constant);
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  const Scalar scalar = value->type.scalar;
  const Op* op = value->producer;
  if (depth == kDeepestOp || op == nullptr || !is_integer(scalar)) return Interval::of(scalar);
  const auto operand = [&](std::size_t at) { return of(op->operands[at], depth + 1); };
  Interval range = Interval::of(scalar);
  if (op->is(Opcode::If)) {
    const auto at = std::ranges::find(op->results, value) - op->results.begin();
    range =
        of(op->regions[0]->yields[at], depth + 1).hull(of(op->regions[1]->yields[at], depth + 1));
  } else if (op->is(Opcode::Select)) {
    range = operand(1).hull(operand(2));
  } else if (is_elementwise(op->opcode) && !is_float(op->operands.back()->type.scalar)) {
    range = result_interval(op->opcode, scalar, operand(0), operand(op->operands.size() - 1));
  }
  return known_[value] = range;
}

}  // namespace lanewise::analysis
