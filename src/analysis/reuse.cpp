#include "analysis/reuse.h"

#include <algorithm>

#include "ir/constant.h"

namespace lanewise::analysis {
namespace {

using namespace ir;
using enum Opcode;

constexpr int kMostOpsFollowed = 64;

bool follows_within(const Value* value, const Value* index, const Region& scope, int& budget) {
  if (value == index || !is_defined_in(value, scope)) return true;
  const Op* op = value->producer;
  --budget;
  return op != nullptr && is_elementwise(op->opcode) && budget >= 0 &&
         std::ranges::all_of(op->operands, [&](const Value* operand) {
           return follows_within(operand, index, scope, budget);
         });
}

}  // namespace

const Op* walking_loop(const Function& function, const Op& load) {
  if (!load.is(Load) || !is_true(load.mask()) || function.parameter_of(load.buffer()) == nullptr) {
    return nullptr;
  }
  const Op* loop = load.result()->region->owner;
  const bool walks = loop != nullptr && loop->is(For) && constant_integer(loop->step()) == 1 &&
                     is_defined_in(load.index(), loop->body());
  return walks ? loop : nullptr;
}

bool follows_only(const Value* value, const Value* index, const Region& scope) {
  int budget = kMostOpsFollowed;
  return follows_within(value, index, scope, budget);
}

bool is_reused_in(const Op& load, const Op& outer) {
  const Region& inner = *load.result()->region;
  if (!outer.is(For) || &inner == &outer.body()) return false;
  for (const Region* region = &inner; region != &outer.body(); region = region->parent) {
    const Op& loop = *region->owner;
    const auto changes = [&](const Value* bound) { return is_defined_in(bound, outer.body()); };
    if (!loop.is(For) || std::ranges::any_of(loop.controls(), changes)) {
      return false;
    }
  }
  return follows_only(load.index(), inner.arguments[0], outer.body());
}

}  // namespace lanewise::analysis
