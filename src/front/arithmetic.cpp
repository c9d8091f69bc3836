#include "front/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "front/comparison.h"
#include "front/joins.h"
#include "front/marks.h"
#include "front/types.h"
#include "ir/constant.h"
#include "support/text.h"

namespace lanewise::front {

using namespace ir;

namespace {

using enum Opcode;

/// Each product rounds, so beyond this a float's power would be less accurate than `pow`.
constexpr int kMaxFloatPowerAsProducts = 4;
constexpr int kMaxIntegerPowerAsProducts = 64;

bool is_rounding(Opcode opcode) {
  return opcode == Floor || opcode == Ceil || opcode == Round || opcode == Trunc;
}

std::string_view symbol(Opcode opcode) {
  switch (opcode) {
    case And: return "&";
    case Or: return "|";
    case Xor: return "^";
    case Not: return "~";
    case Shl: return "<<";
    case Shr: return ">>";
    default: return info(opcode).mnemonic;
  }
}

Value* product_of_copies(Builder& build, Value* base, int count) {
  if (count == 0) return build.integer(base->type, 1);
  if (count == 1) return base;
  Value* half = product_of_copies(build, base, count / 2);
  Value* square = build.mul(half, half);
  return count % 2 == 0 ? square : build.mul(square, base);
}

/// Unlike `sqrt`, `pow` gives a positive result for -0.0 and for minus infinity.
Value* power_of_one_half(Builder& build, Value* base) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Value* root = build.apply(Abs, {build.apply(Sqrt, {base})});
  Value* is_least = build.equal(base, build.floating(base->type, -kInfinity));
  return build.select(is_least, build.floating(base->type, kInfinity), root);
}

/// Null if the power needs the general op. `base` has the result's type already.
Value* simple_power(Builder& build, Value* base, double exponent) {
  const bool on_floats = is_float(base->type.scalar);
  const int most = on_floats ? kMaxFloatPowerAsProducts : kMaxIntegerPowerAsProducts;
  if (exponent >= 0 && exponent <= most && exponent == std::floor(exponent)) {
    return product_of_copies(build, base, static_cast<int>(exponent));
  }
  if (exponent == -1) return build.apply(Div, {build.integer(base->type, 1), base});
  return exponent == 0.5 ? power_of_one_half(build, base) : nullptr;
}

/// Python would give a float here, which a run-time exponent cannot choose.
void refuse_negative_exponent(Builder& build, Value* base, Value* exponent) {
  Value* is_unit = compare(build, Eq, front::apply(build, Abs, {base}), build.integer(1));
  Value* is_whole =
      front::apply(build, Or, {is_unit, compare(build, Le, build.integer(0), exponent)});
  if (is_whole->type.is_vector()) {
    is_whole = to_mask(build, build.make(BlockMin, kInt, {build.cast(is_whole, Scalar::Int64)}));
  }
  build.append(Assert, {is_whole}, {}, {},
               "an integer is raised to a negative power; make the base a float");
}

/// Null if the power needs the general op, whose type is then in `type`.
Value* prepare_power(Builder& build, Value* base, Value* exponent, Type& type) {
  if (!exponent->is_constant) {
    if (!is_float(type.scalar) && is_signed(exponent->type.scalar)) {
      refuse_negative_exponent(build, base, exponent);
    }
    return nullptr;
  }
  const double value = bits_to_float(Scalar::Float64, build.cast(exponent, Scalar::Float64)->bits);
  if (value < 0) type.scalar = promote(type.scalar, Scalar::WeakFloat);
  return base->is_constant ? nullptr : simple_power(build, convert(build, base, type), value);
}

bool commutes_with_wrapping(Opcode opcode) {
  return opcode == Add || opcode == Sub || opcode == Mul || opcode == Neg || opcode == And ||
         opcode == Or || opcode == Xor || opcode == Not;
}

/// Whether wrapping an int operand to the unsigned `type` first could change the result.
bool needs_exact_operands(Opcode opcode, const Values& operands, Type type) {
  if (!is_unsigned(type.scalar) || commutes_with_wrapping(opcode)) return false;
  return std::ranges::any_of(operands, [&](const Value* operand) {
    return is_signed(operand->type.scalar) && !is_constant_within(operand, type.scalar);
  });
}

Value* apply_as(Builder& build, Opcode opcode, Values operands, Type type) {
  for (Value*& operand : operands) operand = convert(build, operand, type);
  return build.apply(opcode, std::move(operands));
}

/// A weak operand of `where`, `min` or `max` takes the other's type, as in arithmetic.
void settle_weak(Builder& build, Values& operands, Scalar type) {
  for (Value*& operand : operands) {
    const bool is_weak = operand->type.scalar == Scalar::WeakFloat && !has_more_digits(operand) &&
                         (marked_facts(operand) & kUnfitForSingle) == 0;
    if (is_weak) operand = build.cast(operand, type);
  }
}

/// For an op that gives one of two operands, in as many lanes as `type` has.
Paths paths_of_operands(Builder& build, const Values& operands, Type type) {
  const std::optional<Paths> both = Paths(operands[0]).join(Paths(operands[1]));
  const std::optional<Paths> paths = both ? both->join(Paths(build.zero(type))) : both;
  if (!paths) throw InternalError("operands of one type have no join");
  return *paths;
}

Value* choose_extreme(Builder& build, Opcode opcode, Values operands) {
  Value* ascending = compare(build, Lt, operands[0], operands[1]);
  if (opcode == Max) std::swap(operands[0], operands[1]);
  return where(build, ascending, operands[0], operands[1]);
}

/// `min` or `max`. Null if converting the operands to `type` would change neither.
Value* exact_extreme(Builder& build, Opcode opcode, Values operands, Type type) {
  if (needs_exact_operands(opcode, operands, type)) return choose_extreme(build, opcode, operands);
  const auto is_long = [](const Value* operand) { return Paths(operand).may_exceed_double(); };
  if (!is_float(type.scalar)) return nullptr;
  if (type.scalar != Scalar::Float32 && std::ranges::none_of(operands, is_long)) return nullptr;
  const bool has_whole_ints = std::ranges::all_of(operands, [&](const Value* operand) {
    return !is_long(operand) || (marked_facts(operand) & kOfWholeInts) != 0 ||
           (operand->type.scalar == Scalar::Int64 && !operand->is_constant);
  });
  settle_weak(build, operands, type.scalar);
  for (Value*& operand : operands) {
    const bool may_round = !is_float(operand->type.scalar) && is_long(operand);
    // An empty mark keeps `float(n)`, whose rounding was asked for, from passing for `n`.
    if (is_float(operand->type.scalar) && !is_long(operand) && !operand->is_constant &&
        operand->type.scalar != Scalar::Float32) {
      operand = mark(build, operand, operand->type, 0);
    }
    operand = to_float(build, operand);
    if (may_round) operand = mark(build, operand, operand->type, kBeyondSingle | kBeyondDouble);
  }
  const Paths paths = paths_of_operands(build, operands, type);
  Value* exact = apply_as(build, opcode, operands, paths.carrier());
  Value* result = paths.unpack(build, exact);
  if (!has_whole_ints || !is_long(result)) return result;
  return mark(build, exact, result->type, marked_facts(result) | kOfWholeInts);
}

/// The narrowest type that the float `value` is known to have been stored in or cast to.
Value* as_stored(Value* value) {
  const Op* widening = made_by(value, Cast);
  const bool was_narrow =
      widening != nullptr && is_narrow_float(widening->operands[0]->type.scalar);
  return was_narrow ? widening->operands[0] : value;
}

/// As the operands' types say.
Value* apply_by_type(Builder& build, Opcode opcode, Values operands) {
  Type type = common_type(build, operands);
  if (type.scalar == Scalar::Bool) {
    if (opcode == Min) opcode = And;
    if (opcode == Max) opcode = Or;
    if (!has(opcode, kOnBools)) type.scalar = Scalar::Int64;
  }
  if (is_float(type.scalar)) {
    if (!has(opcode, kOnFloats)) {
      fail_type(build, concat(symbol(opcode), " needs integers, not ", describe(type)),
                "Convert with int(...), or read a float's bits with lw.bitcast.");
    }
  } else if (is_rounding(opcode)) {
    return convert(build, operands[0], type);
  } else if (opcode == Fmod) {
    opcode = TruncRem;
  } else if (!has(opcode, kOnIntegers)) {
    type.scalar = Scalar::WeakFloat;
  }

  if (opcode == Pow) {
    if (Value* power = prepare_power(build, operands[0], operands[1], type)) return power;
  }
  if (opcode == Min || opcode == Max) {
    if (Value* extreme = exact_extreme(build, opcode, operands, type)) return extreme;
  }
  if (type.scalar == Scalar::UInt32 && needs_exact_operands(opcode, operands, type)) {
    return build.cast(apply_as(build, opcode, operands, type.with(Scalar::Int64)), type.scalar);
  }
  return apply_as(build, opcode, std::move(operands), type);
}

/// Whether a float from a join has digits that the op would show, on a path where all its operands
/// are Python's.
bool shows_digits(Opcode opcode, const Values& operands, Facts facts) {
  if (!std::ranges::all_of(operands, may_be_pythons)) return false;
  const auto may_be_int = [](const Value* operand) {
    return !is_float(operand->type.scalar) || (marked_facts(operand) & kRunTimeInt) != 0;
  };
  const auto is_pythons = [](const Value* operand) {
    return operand->type.scalar != Scalar::Float32;
  };
  const bool may_cancel = opcode == Sub && std::ranges::any_of(operands, has_more_digits) &&
                          std::ranges::any_of(operands, is_pythons);
  return may_cancel || (facts & kUnfitForSingle) != 0 ||
         (has(opcode, kOnIntegers) && std::ranges::all_of(operands, may_be_int));
}

/// Null if Float32 will do.
Value* apply_to_all_digits(Builder& build, Opcode opcode, Values operands, Type type) {
  Facts facts = 0;
  for (const Value* operand : operands) {
    if (is_float(operand->type.scalar)) facts |= marked_facts(operand) & ~kOfWholeInts;
  }
  if (!has(opcode, kOnFloats) || !shows_digits(opcode, operands, facts)) return nullptr;
  for (Value*& operand : operands) {
    operand = convert(build, operand, operand->type.with(Scalar::WeakFloat));
  }
  Value* exact = in_double(build, apply_by_type(build, opcode, operands));
  return mark(build, exact, type, facts | kBeyondSingle | kComputed);
}

/// Whether the result is within the unsigned `type` on the paths where the operands are ints.
bool stays_within(Opcode opcode, const Values& operands, Scalar type) {
  const auto is_within = [&](const Value* operand) {
    return is_constant_within(operand, type) || (maybe_int(operand) && !may_have_wrapped(operand));
  };
  if (opcode == And) return std::ranges::any_of(operands, is_within);
  const bool never_grows = opcode == Or || opcode == Xor || opcode == Shr || opcode == Min ||
                           opcode == Max || has(opcode, kDivides);
  return never_grows && std::ranges::all_of(operands, is_within);
}

/// Some operand is unsigned on one path and an int on another. Only the first kind wraps.
Value* apply_to_maybe_ints(Builder& build, Opcode opcode, const Values& operands, Type type) {
  const bool may_all_be_ints = std::ranges::none_of(
      operands, [&](const Value* operand) { return is_false(is_int_flag(build, operand)); });
  if (!may_all_be_ints && std::ranges::none_of(operands, may_have_wrapped)) {
    return apply_by_type(build, opcode, operands);
  }
  if ((opcode == Min || opcode == Max) &&
      (!may_all_be_ints || needs_exact_operands(opcode, operands, type))) {
    return choose_extreme(build, opcode, operands);
  }

  Values narrowed = operands;
  for (std::size_t at = 0; at < operands.size(); ++at) {
    const bool needs_only_low_bits = commutes_with_wrapping(opcode) || (opcode == Shl && at == 0);
    if (needs_only_low_bits) narrowed[at] = convert(build, operands[at], type);
  }
  Value* wrapped = on_each_path(build, narrowed, [&](const Values& path) {
    Value* result = apply_by_type(build, opcode, path);
    return is_float(result->type.scalar) ? result : convert(build, result, type);
  });
  if (!may_all_be_ints || wrapped->type != type) return wrapped;

  MaybeInt result{wrapped, build.boolean(true)};
  Values ints;
  for (Value* operand : operands) {
    const std::optional<MaybeInt> number = maybe_int(operand);
    if (number) result.is_int = build.bit_and(result.is_int, number->is_int);
    const bool is_whole = number && number->whole != nullptr;
    ints.push_back(is_whole ? number->whole : build.cast(operand, Scalar::Int64));
  }
  if (!stays_within(opcode, operands, type.scalar)) {
    result.whole = apply_by_type(build, opcode, ints);
  }
  return mark(build, result, kRunTimeInt | kBeyondSingle | kBeyondDouble);
}

}  // namespace

Value* apply(Builder& build, Opcode opcode, Values operands) {
  if (info(opcode).form == Form::Compare) return compare(build, opcode, operands[0], operands[1]);
  const Type type = common_type(build, operands);
  if (type.scalar == Scalar::Float32 || type.scalar == Scalar::WeakFloat) {
    if (Value* exact = apply_to_all_digits(build, opcode, operands, type)) return exact;
  }
  const bool gives_unsigned = is_unsigned(type.scalar) &&
                              (has(opcode, kOnIntegers) || opcode == Fmod || is_rounding(opcode));
  if (gives_unsigned && std::ranges::any_of(operands, [](const Value* operand) {
        return maybe_int(operand).has_value();
      })) {
    return apply_to_maybe_ints(build, opcode, operands, type);
  }
  return apply_by_type(build, opcode, std::move(operands));
}

Value* where(Builder& build, Value* condition, Value* if_true, Value* if_false) {
  Value* mask = to_mask(build, condition);
  const Type type = common_type(build, std::array{mask, if_true, if_false});
  Values sides{if_true, if_false};
  settle_weak(build, sides, type.scalar);
  const Paths paths = paths_of_operands(build, sides, type);
  return select_exactly(build, paths, mask, sides[0], sides[1]);
}

Value* cast(Builder& build, Value* value, Scalar target) {
  if (value->type.is_matrix() && !is_float(target)) {
    fail_type(build, concat("a matrix holds floats, so it cannot be cast to ", user_name(target)));
  }
  if (target == Scalar::Bool) return to_mask(build, value);
  if (target == Scalar::Float32 && value->type.scalar == target && marked_facts(value) != 0) {
    // A plain cast hides the mark, through which a later use would find the digits again.
    return build.append(Cast, {value}, {value->type})->result();
  }
  return widen(build, convert(build, value, value->type.with(target)));
}

Value* to_float(Builder& build, Value* value) {
  if (is_float(value->type.scalar)) return value;
  return convert(build, value, value->type.with(Scalar::WeakFloat));
}

Value* bitcast(Builder& build, Value* value, Scalar target) {
  require_number(build, value, "the value of a bitcast");
  const Scalar source = value->type.scalar;
  const int bytes = byte_size(target);
  if (source == Scalar::Bool || target == Scalar::Bool) {
    fail_type(build, "a bool has no bits to read", "Use lw.cast.");
  }
  if (is_integer(source) && bytes <= byte_size(source)) {
    value = convert(build, value, value->type.with(integer_of_size(bytes, is_signed(source))));
  } else if (source == Scalar::WeakFloat && bytes >= 4) {
    value = build.cast(value, bytes == 4 ? Scalar::Float32 : Scalar::Float64);
  } else if (bytes <= 2) {
    value = as_stored(value);
  }
  if (byte_size(value->type.scalar) != bytes) {
    fail_type(build,
              concat(describe(value->type), " has ", bit_size(value->type.scalar), " bits, but ",
                     user_name(target), " has ", bit_size(target)),
              concat("First lw.cast it to a type of ", bit_size(target), " bits."));
  }
  return widen(build, build.bitcast(value, target));
}

}  // namespace lanewise::front
