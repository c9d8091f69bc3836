#include "ir/identities.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/constant.h"

namespace lanewise::ir {
namespace {

using namespace ir;
using enum Opcode;

/// The op, if `value` is `opcode` of something and a constant.
const Op* with_constant(const Value* value, Opcode opcode) {
  const Op* op = made_by(value, opcode);
  return op != nullptr && op->operands[1]->is_constant ? op : nullptr;
}

/// `x`, if the two are `(x >> k) * 2**k` and `x & (2**k - 1)`.
Value* rejoined(const Value* high, const Value* low) {
  const Op* product = with_constant(high, Mul);
  const Op* shift = product != nullptr ? with_constant(product->operands[0], Shr) : nullptr;
  const Op* mask = with_constant(low, And);
  if (shift == nullptr || mask == nullptr || high->type != kInt) return nullptr;
  const std::uint64_t bits = shift->operands[1]->bits;
  const bool fit = bits < 62 && product->operands[1]->bits == std::uint64_t{1} << bits &&
                   mask->operands[1]->bits + 1 == product->operands[1]->bits;
  return fit && shift->operands[0] == mask->operands[0] ? mask->operands[0] : nullptr;
}

Value* simplify_sum(Builder& build, Opcode opcode, Value* a, Value* b) {
  if (b->is_constant && opcode == Sub) return build.add(a, build.apply(Neg, {b}));
  if (const Op* sum = with_constant(a, Add)) {
    if (b->is_constant) return build.add(sum->operands[0], build.add(sum->operands[1], b));
    return build.add(build.apply(opcode, {sum->operands[0], b}), sum->operands[1]);
  }
  if (const Op* sum = with_constant(b, Add)) {
    return build.apply(opcode, {build.apply(opcode, {a, sum->operands[0]}), sum->operands[1]});
  }
  if (Value* whole = opcode == Add ? rejoined(a, b) : nullptr) return whole;
  if (Value* whole = opcode == Add ? rejoined(b, a) : nullptr) return whole;
  if (const Op* sum = made_by(a, Add); sum != nullptr && opcode == Sub) {
    if (sum->operands[0] == b) return sum->operands[1];
    if (sum->operands[1] == b) return sum->operands[0];
  }
  return opcode == Sub && a == b ? build.zero(a->type) : nullptr;
}

Value* simplify_product(Builder& build, Value* a, Value* factor) {
  if (factor->bits == 0) return factor;
  if (const Op* product = with_constant(a, Mul)) {
    return build.mul(product->operands[0], build.mul(product->operands[1], factor));
  }
  if (const Op* sum = with_constant(a, Add); sum != nullptr && a->type == kInt) {
    return build.add(build.mul(sum->operands[0], factor), build.mul(sum->operands[1], factor));
  }
  return nullptr;
}

Value* simplify_with_integer(Builder& build, Opcode opcode, Value* a, Value* b) {
  const std::uint64_t bits = b->bits;
  const Type type = a->type;
  const bool power_of_two = std::has_single_bit(bits) && static_cast<std::int64_t>(bits) > 0;
  switch (opcode) {
    case Mul: return simplify_product(build, a, b);
    case And: return bits == 0 ? b : nullptr;
    case Or: return bits == identity_bits(And, type.scalar) ? b : nullptr;
    case Shr: return bits == 0 ? a : nullptr;
    case Shl: return type == kInt && bits < 62 ? build.mul(a, build.integer(1LL << bits)) : nullptr;
    case FloorDiv:
      if (!power_of_two) return nullptr;
      return build.apply(Shr, {a, build.integer(type, std::countr_zero(bits))});
    case Mod:
      return power_of_two ? build.bit_and(a, build.function.constant(type, bits - 1)) : nullptr;
    default: return nullptr;
  }
}

bool has_identity(Opcode opcode) {
  return opcode == Add || opcode == Mul || opcode == Min || opcode == Max || opcode == And ||
         opcode == Or || opcode == Xor;
}

Value* simplify_binary(Builder& build, Opcode opcode, Value* a, Value* b) {
  const Scalar scalar = a->type.scalar;
  if (b->is_constant && has_identity(opcode) && b->bits == identity_bits(opcode, scalar)) return a;
  if (a == b && (opcode == And || opcode == Or || opcode == Min || opcode == Max)) return a;
  if (is_float(scalar)) {
    const double divisor = opcode == Div ? constant_float(b).value_or(0) : 0;
    int exponent = 0;
    const bool exact_inverse = std::frexp(divisor, &exponent) == 0.5 && std::abs(exponent) < 100;
    return exact_inverse ? build.mul(a, build.floating(a->type, 1 / divisor)) : nullptr;
  }
  if (opcode == Add || opcode == Sub) return simplify_sum(build, opcode, a, b);
  return b->is_constant ? simplify_with_integer(build, opcode, a, b) : nullptr;
}

Value* simplify_not(Builder& build, const Value* operand) {
  const Op* op = operand->producer;
  if (op == nullptr) return nullptr;
  if (op->is(Not)) return op->operands[0];
  if (op->form() != Form::Compare) return nullptr;
  if (op->is(Eq) || op->is(Ne)) return build.apply(op->is(Eq) ? Ne : Eq, op->operands);
  if (is_float(op->operands[0]->type.scalar)) return nullptr;
  return build.apply(op->is(Lt) ? Le : Lt, {op->operands[1], op->operands[0]});
}

Value* simplify_select(Builder& build, Value* condition, Value* if_true, Value* if_false) {
  if (if_true == if_false || is_true(condition)) return if_true;
  if (is_false(condition)) return if_false;
  if (const Op* inverse = made_by(condition, Not)) {
    return build.select(inverse->operands[0], if_false, if_true);
  }
  if (if_true->type == condition->type) {
    if (is_false(if_false) || if_false == condition) return build.bit_and(condition, if_true);
    if (is_true(if_true) || if_true == condition) return build.bit_or(condition, if_false);
    if (is_false(if_true)) return build.bit_and(build.bit_not(condition), if_false);
    if (is_true(if_false)) return build.bit_or(build.bit_not(condition), if_true);
  }
  const Op* order = condition->producer;
  if (order != nullptr && (order->is(Lt) || order->is(Le)) && is_integer(if_true->type.scalar)) {
    if (order->operands == Values{if_true, if_false}) return build.min(if_true, if_false);
    if (order->operands == Values{if_false, if_true}) return build.max(if_true, if_false);
  }
  return nullptr;
}

/// Whether `to` holds every value of `from`.
bool holds(Scalar to, Scalar from) {
  if (from == Scalar::Bool) return true;
  if (is_float(from) != is_float(to) || byte_size(to) <= byte_size(from)) return false;
  return !(is_signed(from) && is_unsigned(to));
}

Value* simplify_cast(Builder& build, const Value* operand, Scalar to) {
  const Op* inner = made_by(operand, Cast);
  if (inner == nullptr) return nullptr;
  Value* source = inner->operands[0];
  const Scalar from = source->type.scalar;
  const Scalar middle = operand->type.scalar;
  // Machines convert floats only to and from wide types, so those casts stay as they are.
  if (is_float(from) != is_float(to)) return nullptr;
  const bool keeps_low_bits = is_integer(from) && is_integer(middle) && is_integer(to) &&
                              byte_size(to) <= byte_size(middle);
  return holds(middle, from) || keeps_low_bits ? build.cast(source, to) : nullptr;
}

}  // namespace

Value* apply_identities(Builder& build, const Expression& expression) {
  const auto& [opcode, type, operands, numbers] = expression;
  if (Value* simpler = apply_vector_identities(build, expression)) return simpler;
  if (opcode == Load) return is_false(operands[1]) ? operands[2] : nullptr;
  if (!is_elementwise(opcode) || std::ranges::all_of(operands, &Value::is_constant)) return nullptr;
  switch (info(opcode).form) {
    case Form::Unary: return opcode == Not ? simplify_not(build, operands[0]) : nullptr;
    case Form::Binary: return simplify_binary(build, opcode, operands[0], operands[1]);
    case Form::Compare:
      if (operands[0] != operands[1] || is_float(operands[0]->type.scalar)) return nullptr;
      return build.boolean(opcode == Eq || opcode == Le, type.lanes);
    case Form::Select: return simplify_select(build, operands[0], operands[1], operands[2]);
    case Form::Convert:
      if (operands[0]->type == type) return operands[0];
      return opcode == Cast ? simplify_cast(build, operands[0], type.scalar) : nullptr;
    default: return nullptr;
  }
}

}  // namespace lanewise::ir
