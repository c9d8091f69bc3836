#include "front/joins.h"

#include <cmath>

#include "front/collectives.h"
#include "front/comparison.h"
#include "front/types.h"
#include "ir/constant.h"
#include "support/text.h"

namespace lanewise::front {

using namespace ir;

namespace {

using enum Opcode;

// What some path may bring. A mark holds these as its one number.
constexpr std::int64_t kConstantBeyondUInt32 = 1;
constexpr std::int64_t kBeyondSingle = 2;
constexpr std::int64_t kBeyondDouble = 4;
/// No fact about paths, but the mark of `in_double`.
constexpr std::int64_t kInDouble = 8;

std::int64_t facts_of_type(Type type) {
  if (type.is_matrix()) return 0;
  switch (type.scalar) {
    case Scalar::Int64:
    case Scalar::UInt64: return kBeyondSingle | kBeyondDouble;
    case Scalar::UInt32:
    case Scalar::WeakFloat: return kBeyondSingle;
    default: return 0;
  }
}

std::int64_t facts_of_constant(const Value* value) {
  const Scalar scalar = value->type.scalar;
  const auto survives = [&](Scalar holder) {
    const std::uint64_t held = evaluate(Cast, scalar, holder, {&value->bits, 1});
    // A float saturates to the greatest integer, which it does not equal.
    const bool saturates = is_integer(scalar) && value->bits == greatest_bits(scalar);
    return evaluate(Cast, holder, scalar, {&held, 1}) == value->bits && !saturates;
  };
  const std::int64_t possible = facts_of_type(value->type);
  if (possible == 0 || std::isnan(constant_float(value).value_or(0))) return 0;
  const bool is_beyond = scalar == Scalar::Int64 && !is_constant_within(value, Scalar::UInt32);
  return (is_beyond ? kConstantBeyondUInt32 : 0) | (survives(Scalar::Float32) ? 0 : kBeyondSingle) |
         (survives(Scalar::Float64) ? 0 : possible & kBeyondDouble);
}

/// Zero unless `value` is marked.
std::int64_t marked_facts(const Value* value) {
  const Op* op = value->producer;
  return op != nullptr && is_mark(*op) ? op->numbers[0] : 0;
}

std::int64_t facts_of(const Value* value) {
  if (value->is_constant) return facts_of_constant(value);
  const bool is_marked = value->producer != nullptr && is_mark(*value->producer);
  return is_marked ? marked_facts(value) & ~kInDouble : facts_of_type(value->type);
}

Value* mark(Builder& build, Value* value, Type type, std::int64_t facts) {
  return build.append(Cast, {value}, {type}, {facts})->result();
}

/// Makes the launch fail if any element of `is_wrong` holds.
void refuse_if(Builder& build, Value* is_wrong, const std::string& cause) {
  if (is_false(is_wrong)) return;
  build.append(Assert, {build.bit_not(fold(build, FoldMax, is_wrong))}, {}, {}, cause);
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

Value* Paths::pack(Builder& build, Value* value, Value* is_taken) const {
  const Type type = carrier();
  if (value == nullptr) return build.zero(type);
  Value* packed = convert(build, value, type);
  if (is_unsigned(type.scalar) && is_signed(value->type.scalar)) {
    const auto mask = [&](Value* bools) { return build.splat(bools, type.lanes); };
    Value* wraps =
        type.scalar == Scalar::UInt32
            ? build.not_equal(build.cast(packed, Scalar::Int64), build.splat(value, type.lanes))
            : mask(build.less(value, build.zero(value->type)));
    if (is_taken != nullptr && !is_false(wraps)) wraps = build.bit_and(wraps, mask(is_taken));
    refuse_if(build, wraps,
              concat("an int here joins a ", user_name(type.scalar),
                     ", which cannot hold it; give both one type with int(...) or lw.cast"));
  }
  return packed;
}

Value* Paths::unpack(Builder& build, Value* carried) const {
  const Type result = type();
  std::int64_t facts = facts_;
  if (is_float(result.scalar)) facts &= ~kConstantBeyondUInt32;
  if (result.scalar == Scalar::Float64) facts &= ~kBeyondSingle;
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
  return paths.unpack(build, if_true == if_false ? if_true : build.select(mask, if_true, if_false));
}

bool is_mark(const Op& op) {
  return op.is(Cast) && !op.numbers.empty();
}

bool has_more_digits(const Value* value) {
  const Scalar scalar = value->type.scalar;
  const std::int64_t facts = marked_facts(value);
  return (scalar == Scalar::Float32 && (facts & kBeyondSingle) != 0) ||
         (scalar == Scalar::WeakFloat && (facts & kBeyondDouble) != 0);
}

Value* with_all_digits(Builder& build, Value* value, Scalar target) {
  const std::int64_t facts = marked_facts(value);
  const bool is_narrow = target == Scalar::Float32 || is_half(target);
  if (facts == 0 || (facts & kInDouble) != 0 || !is_float(value->type.scalar) || is_narrow)
    return value;
  Value* exact = value->producer->operands[0];
  if (is_integer(target) && (facts & kBeyondDouble) != 0) {
    Value* size = build.apply(Abs, {exact});
    Value* is_long = build.less_equal(build.floating(size->type, 0x1p53), size);
    Value* may_be_int = build.less_equal(size, build.floating(size->type, 0x1p64));
    refuse_if(build, build.bit_and(is_long, may_be_int),
              "this may be an int of over 53 bits, which was rounded where it joined a float; keep "
              "the two in separate variables");
  }
  return exact;
}

Value* in_double(Builder& build, Value* weak) {
  return mark(build, weak, weak->type, kInDouble | facts_of(weak));
}

bool asks_for_double(const Op& op) {
  return is_mark(op) && (op.numbers[0] & kInDouble) != 0;
}

}  // namespace lanewise::front
