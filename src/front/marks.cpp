#include "front/marks.h"

#include <algorithm>
#include <string>

#include "ir/constant.h"
#include "support/text.h"

namespace lanewise::front {

using namespace ir;

namespace {

using enum Opcode;

/// Makes the launch fail if any element of `is_wrong` holds.
void refuse_if(Builder& build, Value* is_wrong, const std::string& cause) {
  if (is_false(is_wrong)) return;
  if (is_wrong->type.is_vector()) {
    Value* worst = build.make(BlockMax, kInt, {build.cast(is_wrong, Scalar::Int64)});
    is_wrong = build.not_equal(worst, build.integer(0));
  }
  build.append(Assert, {build.bit_not(is_wrong)}, {}, {}, cause);
}

/// A float as an int, with each `min` and `max` done on ints. Notes in `is_nan` where a NaN wins.
Value* extreme_of_ints(Builder& build, Value* value, int lanes, Value*& is_nan) {
  const Op* op = value->producer;
  const auto operand = [&](int at) {
    return extreme_of_ints(build, op->operands[at], lanes, is_nan);
  };
  if (op != nullptr &&
      (value->type.scalar == Scalar::WeakFloat || value->type.scalar == Scalar::Float64)) {
    const bool only_converts =
        op->is(Cast) && !is_mark(*op) && op->operands[0]->type.scalar != Scalar::UInt64;
    if (op->is(Splat) || only_converts) return operand(0);
    if (op->is(Min) || op->is(Max)) return build.apply(op->opcode, {operand(0), operand(1)});
  }
  if (is_float(value->type.scalar)) {
    is_nan = build.bit_or(is_nan, build.splat(build.not_equal(value, value), lanes));
  }
  return build.splat(build.cast(value, Scalar::Int64), lanes);
}

}  // namespace

Value* mark(Builder& build, Value* value, Type type, Facts facts) {
  return build.append(Cast, {value}, {type}, {facts})->result();
}

bool is_mark(const Op& op) {
  return op.is(Cast) && !op.numbers.empty();
}

Facts marked_facts(const Value* value) {
  const Op* op = value->producer;
  return op != nullptr && is_mark(*op) ? op->numbers[0] : 0;
}

bool is_constant_within(const Value* value, Scalar scalar) {
  const std::optional<std::int64_t> constant = constant_integer(value);
  return constant && *constant >= 0 && value->bits <= greatest_bits(scalar);
}

bool has_more_digits(const Value* value) {
  const Scalar scalar = value->type.scalar;
  const Facts facts = marked_facts(value);
  return (scalar == Scalar::Float32 && (facts & kBeyondSingle) != 0) ||
         (scalar == Scalar::WeakFloat && (facts & kBeyondDouble) != 0);
}

bool may_be_pythons(const Value* value) {
  const Scalar scalar = value->type.scalar;
  return !is_float(scalar) || scalar == Scalar::WeakFloat || has_more_digits(value);
}

Value* with_all_digits(Builder& build, Value* value, Scalar target) {
  const Facts facts = marked_facts(value);
  const bool is_narrow = target == Scalar::Float32 || is_narrow_float(target);
  if (facts == 0 || (facts & kInDouble) != 0 || !is_float(value->type.scalar) || is_narrow)
    return value;
  Value* exact = value->producer->operands[0];
  if ((facts & kOfWholeInts) != 0 && is_integer(target) && target != Scalar::UInt64) {
    if (target != Scalar::Int64) return exact;  // It saturates long before 53 bits.
    Value* is_nan = build.boolean(false, exact->type.lanes);
    Value* whole = extreme_of_ints(build, exact, exact->type.lanes, is_nan);
    return build.select(is_nan, build.zero(whole->type), whole);
  }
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

Value* in_double(Builder& build, Value* value) {
  Value* weak = build.cast(with_all_digits(build, value, Scalar::WeakFloat), Scalar::WeakFloat);
  return mark(build, weak, weak->type, kInDouble);
}

Value* mark(Builder& build, const MaybeInt& number, Facts facts) {
  const std::optional<MaybeInt> inner = maybe_int(number.wrapped);
  Values parts{inner ? inner->wrapped : number.wrapped, number.is_int};
  if (number.whole != nullptr) parts.push_back(number.whole);
  return build.append(Cast, parts, {number.wrapped->type}, {facts | kMayBeInt})->result();
}

std::optional<MaybeInt> maybe_int(const Value* value) {
  if ((marked_facts(value) & kMayBeInt) == 0) return std::nullopt;
  const Values& parts = value->producer->operands;
  return MaybeInt{parts[0], parts[1], parts.size() > 2 ? parts[2] : nullptr};
}

bool may_have_wrapped(const Value* value) {
  const std::optional<MaybeInt> number = maybe_int(value);
  return number && number->whole != nullptr;
}

Value* is_int_flag(Builder& build, const Value* value) {
  const std::optional<MaybeInt> number = maybe_int(value);
  return number ? number->is_int : build.boolean(!is_unsigned(value->type.scalar));
}

Value* on_each_path(Builder& build, Values operands,
                    const std::function<Value*(const Values&)>& compute) {
  for (Value*& operand : operands) {
    const std::optional<MaybeInt> number = maybe_int(operand);
    if (!number || number->whole == nullptr) continue;
    operand = number->whole;
    Value* as_int = on_each_path(build, operands, compute);
    operand = number->wrapped;
    return build.select(number->is_int, as_int, on_each_path(build, operands, compute));
  }
  return compute(operands);
}

void require_fit(Builder& build, Value* value, Scalar type, Value* is_taken) {
  if (!may_have_wrapped(value) && !is_signed(value->type.scalar)) return;
  Value* wraps = on_each_path(build, {value}, [&](const Values& path) {
    Value* number = path[0];
    if (!is_signed(number->type.scalar)) return build.boolean(false, number->type.lanes);
    if (type == Scalar::UInt64) return build.less(number, build.zero(number->type));
    return build.not_equal(build.cast(build.cast(number, type), Scalar::Int64), number);
  });
  if (is_taken != nullptr && !is_false(wraps)) {
    const int lanes = std::max(wraps->type.lanes, is_taken->type.lanes);
    wraps = build.bit_and(build.splat(wraps, lanes), build.splat(is_taken, lanes));
  }
  refuse_if(build, wraps,
            concat("an int here joins a ", user_name(type),
                   ", which cannot hold it; give both one type with int(...) or lw.cast"));
}

}  // namespace lanewise::front
