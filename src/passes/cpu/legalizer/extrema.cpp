#include "passes/cpu/legalizer/extrema.h"

#include <cmath>
#include <utility>

#include "ir/constant.h"

namespace lanewise::passes::cpu::legalizer {
namespace {

using namespace ir;
using enum Opcode;

/// One x86 instruction: `first` if it is strictly the better, and otherwise `second`.
Value* strictly_better(Builder& build, Opcode opcode, Value* first, Value* second) {
  Value* wins = opcode == Min ? build.less(first, second) : build.less(second, first);
  return build.select(wins, first, second);
}

Value* against_constant(Builder& build, Opcode opcode, Value* value, Value* constant) {
  const double bound = *constant_float(constant);
  if (std::isnan(bound)) return constant;
  const bool wins_a_tie = bound == 0 && std::signbit(bound) == (opcode == Min);
  if (!wins_a_tie) return strictly_better(build, opcode, constant, value);
  Value* wins =
      opcode == Min ? build.less_equal(constant, value) : build.less_equal(value, constant);
  return build.select(wins, constant, value);
}

bool is_carried(const Value* value) {
  return value->producer == nullptr && value->region != nullptr;
}

/// It depends on `running` through only two instructions. The first keeps `running` on a tie or a
/// NaN. That leaves a NaN in `fresh`, and a zero's sign, which is negative only if `fresh`'s is.
Value* running_maximum(Builder& build, const Target& target, Value* running, Value* fresh) {
  const Scalar integer = integer_of_size(byte_size(fresh->type.scalar), true);
  Value* larger = build.bitcast(strictly_better(build, Max, fresh, running), integer);
  Value* bits = build.bitcast(fresh, integer);
  Value* magnitude = build.function.constant(bits->type, greatest_bits(integer));
  Value* with_sign = build.bit_and(larger, build.bit_or(bits, magnitude));
  // All ones are a NaN too, and need only an `or` where a blend is not free.
  Value* nan = target.can_mask(1) ? bits : build.integer(bits->type, -1);
  return build.bitcast(build.select(build.equal(fresh, fresh), with_sign, nan), fresh->type.scalar);
}

}  // namespace

Value* legal_extremum(Builder& build, const Target& target, Opcode opcode, Value* left,
                      Value* right) {
  const Scalar scalar = left->type.scalar;
  if (!is_float(scalar) || !target.is_x86()) return build.apply(opcode, {left, right});
  if (left->is_constant) std::swap(left, right);
  if (right->is_constant) return against_constant(build, opcode, left, right);
  if (is_carried(right)) std::swap(left, right);
  if (opcode == Max && is_carried(left)) return running_maximum(build, target, left, right);

  // The two orders differ only on a NaN, which survives an `or`, and in the sign of a zero.
  const Scalar integer = integer_of_size(byte_size(scalar), true);
  Value* one = build.bitcast(strictly_better(build, opcode, left, right), integer);
  Value* other = build.bitcast(strictly_better(build, opcode, right, left), integer);
  Value* either = build.bitcast(build.bit_or(one, other), scalar);
  if (opcode == Min) return either;
  // Without logic on three operands, it is quicker to subtract the difference: -0.0 - -0.0 is 0.0.
  if (target.vector_bytes < 64)
    return build.sub(either, build.bitcast(build.apply(Xor, {one, other}), scalar));
  Value* magnitude = build.function.constant(one->type, greatest_bits(integer));
  Value* larger = build.bit_or(build.bit_and(one, build.bit_or(other, magnitude)),
                               build.bit_and(other, magnitude));
  return build.bitcast(larger, scalar);
}

}  // namespace lanewise::passes::cpu::legalizer
