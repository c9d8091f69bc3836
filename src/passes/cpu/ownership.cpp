#include "passes/cpu/ownership.h"

namespace lanewise::passes::cpu {

using namespace ir;
using enum Opcode;

Value* owns(Builder& build, Value* index) {
  const auto word = [&](Value* value) { return build.cast(value, Scalar::UInt32); };
  Value* run =
      build.apply(Shr, {word(index), build.integer(Type::of(Scalar::UInt32), kOwnedRunBits)});
  Value* last = word(build.sub(build.make(TaskOwners, kInt), build.integer(1)));
  return build.equal(build.bit_and(run, last), word(build.make(TaskOwner, kInt)));
}

Value* asked_index(const Value* condition) {
  // The simplifier may swap the operands of an op that commutes.
  const auto operand = [](const Op* op, Opcode maker) -> const Op* {
    if (op == nullptr) return nullptr;
    const Op* first = made_by(op->operands.front(), maker);
    return first != nullptr ? first : made_by(op->operands.back(), maker);
  };
  const Op* test = made_by(condition, Eq);
  if (operand(operand(test, Cast), TaskOwner) == nullptr) return nullptr;
  const Op* word = operand(operand(operand(test, And), Shr), Cast);
  return word != nullptr ? word->operands[0] : nullptr;
}

}  // namespace lanewise::passes::cpu
