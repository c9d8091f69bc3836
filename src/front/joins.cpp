#include "front/joins.h"

#include <cmath>

#include "front/types.h"
#include "ir/constant.h"

namespace lanewise::front {

using namespace ir;

namespace {

using enum Opcode;

Facts facts_of_type(Type type) {
  if (type.is_matrix()) return 0;
  switch (type.scalar) {
    case Scalar::Int64:
    case Scalar::UInt64: return kRunTimeInt | kBeyondSingle | kBeyondDouble;
    case Scalar::UInt32: return kRunTimeInt | kBeyondSingle;
    case Scalar::WeakFloat: return kBeyondSingle;
    default: return 0;
  }
}

Facts facts_of_constant(const Value* value) {
  const Scalar scalar = value->type.scalar;
  const auto survives = [&](Scalar holder) {
    const std::uint64_t held = evaluate(Cast, scalar, holder, {&value->bits, 1});
    // A float saturates to the greatest integer, which it does not equal.
    const bool saturates = is_integer(scalar) && value->bits == greatest_bits(scalar);
    return evaluate(Cast, holder, scalar, {&held, 1}) == value->bits && !saturates;
  };
  const Facts possible = facts_of_type(value->type);
  if (possible == 0 || std::isnan(constant_float(value).value_or(0))) return 0;
  const bool is_beyond = scalar == Scalar::Int64 && !is_constant_within(value, Scalar::UInt32);
  const Facts facts = is_beyond ? kConstantBeyondUInt32 : 0;
  if (survives(Scalar::Float32)) return facts;
  const std::uint64_t single = evaluate(Cast, scalar, Scalar::Float32, {&value->bits, 1});
  const bool only_rounds =
      is_float(scalar) && std::isnormal(static_cast<float>(bits_to_float(Scalar::Float32, single)));
  return facts | kBeyondSingle | (only_rounds ? 0 : kUnfitForSingle) |
         (survives(Scalar::Float64) ? 0 : possible & kBeyondDouble);
}

Facts facts_of(const Value* value) {
  if (value->is_constant) return facts_of_constant(value);
  const Op* cast = made_by(value, Cast);
  if (cast != nullptr && is_mark(*cast)) return marked_facts(value) & ~kOfWholeInts;
  const Scalar source = cast != nullptr ? cast->operands[0]->type.scalar : value->type.scalar;
  const bool is_short = !is_float(source) && byte_size(source) <= 2;
  return facts_of_type(value->type) & ~(is_short ? kRunTimeInt : 0);
}

}  // namespace

Paths::Paths(Type type) : widest_(type), facts_(facts_of_type(type)) {}

Paths::Paths(const Value* value) : widest_(value->type), facts_(facts_of(value)) {}

std::optional<Paths> Paths::join(const Paths& other) const {
  const std::optional<Type> widest = front::join(widest_, other.widest_);
  if (!widest) return std::nullopt;
  Paths both = *this;
  both.widest_ = *widest;
  both.facts_ |= other.facts_;
  if (is_unsigned(widest->scalar) &&
      is_unsigned(widest_.scalar) != is_unsigned(other.widest_.scalar)) {
    both.facts_ |= kMayBeInt;
  }
  return both;
}

Type Paths::type() const {
  const bool needs_sign = widest_.scalar == Scalar::UInt32 && (facts_ & kConstantBeyondUInt32) != 0;
  return needs_sign ? widest_.with(Scalar::Int64) : widest_;
}

Type Paths::carrier() const {
  const bool would_round = widest_.scalar == Scalar::Float32 && (facts_ & kBeyondSingle) != 0;
  return would_round ? widest_.with(Scalar::WeakFloat) : type();
}

bool Paths::may_be_int() const {
  return (facts_ & kMayBeInt) != 0 && is_unsigned(type().scalar) && !widest_.is_vector();
}

Value* Paths::pack(Builder& build, Value* value, Value* is_taken) const {
  const Type type = carrier();
  if (value == nullptr) return build.zero(type);
  Value* packed = convert(build, value, type);
  if (is_unsigned(type.scalar)) require_fit(build, value, type.scalar, is_taken);
  // The reader writes False for a zero of whatever type it meets.
  if (value->type == kBool && is_false(value)) return packed;
  Value* is_int = is_int_flag(build, value);
  return may_be_int() && !is_false(is_int) ? mark(build, {packed, is_int}, facts_) : packed;
}

Value* Paths::unpack(Builder& build, Value* carried, Value* is_int) const {
  if (may_be_int()) {
    if (is_int == nullptr) is_int = mark(build, carried, kBool, kCarriedFlag);
    return mark(build, {carried, is_int}, facts_);
  }
  const Type result = type();
  Facts facts = facts_ & ~kMayBeInt;
  if (is_float(result.scalar)) facts &= ~kConstantBeyondUInt32;
  if (result.scalar == Scalar::Float64) facts &= kBeyondDouble;
  if (carried->type == result && (carried->is_constant || facts == facts_of(carried))) {
    return carried;
  }
  return mark(build, carried, result, facts);
}

Value* select_exactly(Builder& build, const Paths& paths, Value* mask, Value* if_true,
                      Value* if_false) {
  const bool checks = is_unsigned(paths.carrier().scalar);
  if_true = paths.pack(build, if_true, mask);
  if_false = paths.pack(build, if_false, checks ? build.bit_not(mask) : nullptr);
  Value* is_int = paths.may_be_int() ? build.select(mask, is_int_flag(build, if_true),
                                                    is_int_flag(build, if_false))
                                     : nullptr;
  Value* chosen = if_true == if_false ? if_true : build.select(mask, if_true, if_false);
  return paths.unpack(build, chosen, is_int);
}

}  // namespace lanewise::front
