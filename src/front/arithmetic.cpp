#include "front/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "front/comparison.h"
#include "front/joins.h"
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
    is_whole = to_mask(build, build.make(FoldMin, kInt, {build.cast(is_whole, Scalar::Int64)}));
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

/// Whether wrapping an int operand to the unsigned `type` first could change the result.
bool needs_exact_operands(Opcode opcode, const Values& operands, Type type) {
  const bool commutes_with_wrapping = opcode == Add || opcode == Sub || opcode == Mul ||
                                      opcode == And || opcode == Or || opcode == Xor;
  if (!is_unsigned(type.scalar) || commutes_with_wrapping) return false;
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
    const bool is_weak = operand->type.scalar == Scalar::WeakFloat && !has_more_digits(operand);
    if (is_weak) operand = build.cast(operand, type);
  }
}

/// For an op that gives one of two operands, in as many lanes as `type` has.
Paths paths_of_operands(Builder& build, const Values& operands, Type type) {
  const std::optional<Paths> both = Paths(operands[0]).join(Paths(operands[1]));
  const std::optional<Paths> paths =
      both ? both->join(Paths(build.boolean(false, type.lanes))) : both;
  if (!paths) throw InternalError("operands of one type have no join");
  return *paths;
}

/// `min` or `max`. Null if converting the operands to `type` would change neither.
Value* exact_extreme(Builder& build, Opcode opcode, Values operands, Type type) {
  if (needs_exact_operands(opcode, operands, type)) {
    Value* ascending = compare(build, Lt, operands[0], operands[1]);
    if (opcode == Max) std::swap(operands[0], operands[1]);
    return where(build, ascending, operands[0], operands[1]);
  }
  if (type.scalar != Scalar::Float32) return nullptr;
  settle_weak(build, operands, type.scalar);
  for (Value*& operand : operands) operand = to_float(build, operand);
  const Paths paths = paths_of_operands(build, operands, type);
  return paths.unpack(build, apply_as(build, opcode, operands, paths.carrier()));
}

/// Null unless a value from a join has digits that show once an int or a weak float is taken away.
Value* exact_difference(Builder& build, const Values& operands, Type type) {
  const auto is_pythons = [](const Value* operand) {
    return !is_float(operand->type.scalar) || operand->type.scalar == Scalar::WeakFloat;
  };
  const bool shows_digits = (has_more_digits(operands[0]) && is_pythons(operands[1])) ||
                            (has_more_digits(operands[1]) && is_pythons(operands[0]));
  if (!shows_digits) return nullptr;
  Value* exact = in_double(build, apply_as(build, Sub, operands, type.with(Scalar::WeakFloat)));
  const std::optional<Paths> paths = Paths(exact).join(Paths(build.zero(type)));
  return paths ? paths->unpack(build, exact) : nullptr;
}

/// The narrowest type that the float `value` is known to have been stored in or cast to.
Value* as_stored(Value* value) {
  const Op* widening = made_by(value, Cast);
  const bool was_half = widening != nullptr && is_half(widening->operands[0]->type.scalar);
  return was_half ? widening->operands[0] : value;
}

}  // namespace

Value* apply(Builder& build, Opcode opcode, Values operands) {
  if (info(opcode).form == Form::Compare) return compare(build, opcode, operands[0], operands[1]);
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
  if (opcode == Sub) {
    if (Value* difference = exact_difference(build, operands, type)) return difference;
  }
  if (type.scalar == Scalar::UInt32 && needs_exact_operands(opcode, operands, type)) {
    return build.cast(apply_as(build, opcode, operands, type.with(Scalar::Int64)), type.scalar);
  }
  return apply_as(build, opcode, std::move(operands), type);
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
  return widen(build, convert(build, value, value->type.with(target)));
}

Value* to_float(Builder& build, Value* value) {
  return build.cast(value, promote(value->type.scalar, Scalar::WeakFloat));
}

Value* bitcast(Builder& build, Value* value, Scalar target) {
  require_number(build, value, "the value of a bitcast");
  const Scalar source = value->type.scalar;
  const int bytes = byte_size(target);
  if (source == Scalar::Bool || target == Scalar::Bool) {
    fail_type(build, "a bool has no bits to read", "Use lw.cast.");
  }
  if (is_integer(source) && bytes <= byte_size(source)) {
    value = build.cast(value, integer_of_size(bytes, is_signed(source)));
  } else if (source == Scalar::WeakFloat && bytes >= 4) {
    value = build.cast(value, bytes == 4 ? Scalar::Float32 : Scalar::Float64);
  } else if (bytes == 2) {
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
