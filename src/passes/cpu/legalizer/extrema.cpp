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

}  // namespace

Value* legal_extremum(Builder& build, const Target& target, Opcode opcode, Value* running,
                      Value* fresh) {
  const Scalar scalar = running->type.scalar;
  if (!is_float(scalar) || !target.is_x86()) return build.apply(opcode, {running, fresh});
  if (running->is_constant) std::swap(running, fresh);
  if (fresh->is_constant) return against_constant(build, opcode, running, fresh);

  // The instruction keeps `running` on a tie or a NaN. That leaves the sign of a tie between zeros,
  // and a NaN in `fresh`. A maximum is negative only if `fresh` is, and a minimum whenever it is.
  const Scalar integer = integer_of_size(byte_size(scalar), true);
  Value* better = build.bitcast(strictly_better(build, opcode, fresh, running), integer);
  Value* bits = build.bitcast(fresh, integer);
  Value* sign = build.function.constant(bits->type, least_bits(integer));
  Value* signed_better = opcode == Min
                             ? build.bit_or(better, build.bit_and(bits, sign))
                             : build.bit_and(better, build.bit_or(bits, build.bit_not(sign)));
  // All ones are a NaN too, and need only an `or` where a blend is not free.
  const bool blends_for_free = target.can_mask(1);
  Value* nan = blends_for_free ? bits : build.integer(bits->type, -1);
  return build.bitcast(build.select(build.equal(fresh, fresh), signed_better, nan), scalar);
}

}  // namespace lanewise::passes::cpu::legalizer
