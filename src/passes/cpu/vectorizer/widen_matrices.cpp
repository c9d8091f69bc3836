// 8x8 matrices. The bundle is one SIMD group, so each matrix op runs once.

#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

Value* Widener::choose_matrix(const Bundle& condition, Value* if_true, Value* if_false) {
  return build.select(any_lane(narrowed(condition)), if_true, if_false);
}

void Widener::widen_matrix_op(const Op& op) {
  if (op.is(Select)) {
    return bind(op.result(),
                choose_matrix(get(op.operands[0]), lookup(op.operands[1]), lookup(op.operands[2])));
  }
  Values operands;
  for (Value* operand : op.operands) {
    operands.push_back(is_uniform(operand) ? lookup(operand) : first_running(get(operand)));
  }
  ensure(op.has(kPure) || mask.never_empty, "a matrix access may run for no lane");
  copy(op, operands);
}

}  // namespace lanewise::passes::cpu::vectorizer
