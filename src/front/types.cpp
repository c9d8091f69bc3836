#include "front/types.h"

#include <algorithm>

#include "front/errors.h"
#include "front/marks.h"
#include "support/text.h"

namespace lanewise::front {

using namespace ir;

namespace {

int promotion_rank(Scalar scalar) {
  switch (scalar) {
    case Scalar::Bool: return 0;
    case Scalar::Int64: return 1;
    case Scalar::UInt32: return 2;
    case Scalar::UInt64: return 3;
    case Scalar::WeakFloat: return 4;
    case Scalar::Float32: return 5;
    case Scalar::Float64: return 6;
    default: throw InternalError("a value has a storage type");
  }
}

std::string_view element_name(Scalar scalar) {
  if (scalar == Scalar::Bool) return "bool";
  return scalar == Scalar::Int64 ? "int" : user_name(scalar);
}

}  // namespace

Scalar computed_type(Scalar stored) {
  if (is_narrow_float(stored)) return Scalar::Float32;
  const bool keeps_type = stored == Scalar::UInt32 || stored == Scalar::UInt64;
  return is_integer(stored) && !keeps_type ? Scalar::Int64 : stored;
}

Scalar promote(Scalar first, Scalar second) {
  return promotion_rank(first) < promotion_rank(second) ? second : first;
}

std::optional<Type> join(Type first, Type second) {
  if (first.kind != second.kind) return std::nullopt;
  if (first.is_vector() && second.is_vector() && first.lanes != second.lanes) return std::nullopt;
  return Type{promote(first.scalar, second.scalar), first.kind,
              std::max(first.lanes, second.lanes)};
}

std::string describe(Type type) {
  const std::string_view name = element_name(type.scalar);
  if (type.is_matrix()) return concat("a ", name, " matrix");
  if (type.is_vector()) return concat("a block of ", type.lanes, ' ', name);
  return concat(is_signed(type.scalar) ? "an " : "a ", name);
}

Value* convert(Builder& build, Value* value, Type type) {
  const bool keeps_low_bits =
      is_integer(type.scalar) && byte_size(type.scalar) <= byte_size(value->type.scalar);
  if (may_have_wrapped(value) && !keeps_low_bits) {
    return on_each_path(build, {value},
                        [&](const Values& path) { return convert(build, path[0], type); });
  }
  if (const std::optional<MaybeInt> number = maybe_int(value)) value = number->wrapped;
  value = with_all_digits(build, value, type.scalar);
  return build.splat(build.cast(value, type.scalar), type.lanes);
}

Value* widen(Builder& build, Value* stored) {
  const Type type = stored->type.with(computed_type(stored->type.scalar));
  // `bitcast` learns from this cast which half a value is, so even a constant one is not folded.
  if (is_narrow_float(stored->type.scalar))
    return build.append(Opcode::Cast, {stored}, {type})->result();
  return build.cast(stored, type.scalar);
}

Type common_type(const Builder& build, std::span<Value* const> values) {
  Type common = kBool;
  for (const Value* value : values) {
    require_number(build, value, "an operand");
    const std::optional<Type> joined = join(common, value->type);
    if (!joined) {
      fail_type(build, concat("blocks of ", common.lanes, " and ", value->type.lanes,
                              " elements cannot be combined"));
    }
    common = *joined;
  }
  return common;
}

void require_number(const Builder& build, const Value* value, std::string_view role) {
  if (value->type.kind == Kind::Number) return;
  fail_type(build, concat(role, " must be a number, not ", describe(value->type)),
            "Use lw.simdgroup_mac, or store the matrix and work on its elements.");
}

void require_scalar(const Builder& build, const Value* value, std::string_view role) {
  require_number(build, value, role);
  if (!value->type.is_vector()) return;
  fail_type(build, concat(role, " must be one number, not ", describe(value->type)),
            "Reduce the block first, with lw.sum, lw.max or lw.min.");
}

Value* to_index(Builder& build, Value* value, std::string_view role) {
  require_number(build, value, role);
  if (is_float(value->type.scalar)) {
    fail_type(build, concat(role, " must be an integer, not ", describe(value->type)),
              "Divide with // rather than /, or convert with int(...).");
  }
  return convert(build, value, value->type.with(Scalar::Int64));
}

Value* to_mask(Builder& build, Value* value) {
  require_number(build, value, "a condition");
  if (value->type.scalar == Scalar::Bool) return value;
  const bool may_be_tiny =
      is_float(value->type.scalar) && (marked_facts(value) & kUnfitForSingle) != 0;
  return on_each_path(
      build, {may_be_tiny ? in_double(build, value) : value},
      [&](const Values& path) { return build.not_equal(path[0], build.zero(path[0]->type)); });
}

Value* to_condition(Builder& build, Value* value) {
  if (value->type.kind == Kind::Number && value->type.is_vector()) {
    fail_type(build, concat(describe(value->type), " is neither true nor false"),
              "Combine masks with &, | and ~, choose with lw.where, or reduce with any or all.");
  }
  return to_mask(build, value);
}

void fail_type(const Builder& build, const std::string& cause, std::string mend) {
  throw TypeError(cause, build.function.span(build.location), std::move(mend));
}

void fail_value(const Builder& build, const std::string& cause, std::string mend) {
  throw ValueError(cause, build.function.span(build.location), std::move(mend));
}

}  // namespace lanewise::front
