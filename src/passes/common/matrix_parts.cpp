#include "passes/common/matrix_parts.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace lanewise::passes::inline common {

using namespace ir;

Values MatrixParts::of(Value* old) {
  if (!old->type.is_matrix()) return {rewriter_.lookup(old)};
  if (!old->is_constant) return parts_.at(old);
  return Values(count_, build_.function.constant(old->type.with_lanes(lanes_), old->bits));
}

void MatrixParts::bind(const Value* old, Values parts) {
  parts_[old] = std::move(parts);
}

Values MatrixParts::map(const Op& op) {
  Values result;
  for (int part = 0; part < count_; ++part) {
    Values operands;
    for (Value* operand : op.operands) {
      operands.push_back(of(operand)[operand->type.is_matrix() ? part : 0]);
    }
    result.push_back(build_.make(op.opcode, op.result()->type.with_lanes(lanes_), operands));
  }
  return result;
}

void MatrixParts::rewrite_control(const Op& op, const std::function<void(const Op&)>& rewrite) {
  const auto fill = [&](const Region& old, const Values& arguments) {
    distribute(old.arguments, arguments);
    for (const Op* inner : old.ops) {
      build_.location = inner->location;
      rewrite(*inner);
    }
    return flatten(old.yields);
  };
  distribute(op.results, rewriter_.rebuild_control(op, flatten(op.operands), fill));
}

Values MatrixParts::flatten(std::span<Value* const> old) {
  Values flat;
  for (Value* value : old) std::ranges::copy(of(value), std::back_inserter(flat));
  return flat;
}

void MatrixParts::distribute(std::span<Value* const> old, std::span<Value* const> flat) {
  auto next = flat.begin();
  for (const Value* value : old) {
    if (value->type.is_matrix()) {
      parts_[value].assign(next, next + count_);
      next += count_;
    } else {
      rewriter_.bind(value, *next++);
    }
  }
}

}  // namespace lanewise::passes::inline common
