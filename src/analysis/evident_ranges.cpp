#include "analysis/evident_ranges.h"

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
  if (op->is(Opcode::If) || op->is(Opcode::Select)) {
    const auto [if_true, if_false] = sides_of(value);
    range = of(if_true, depth + 1).hull(of(if_false, depth + 1));
  } else if (is_elementwise(op->opcode) && !is_float(op->operands.back()->type.scalar)) {
    range = result_interval(op->opcode, scalar, operand(0), operand(op->operands.size() - 1));
  }
  return known_[value] = range;
}

}  // namespace lanewise::analysis
