#include "graph/type_rules.h"

#include <algorithm>

namespace lanewise::graph {
namespace {

using namespace ir;
using enum Opcode;

int kind_rank(Scalar dtype) {
  if (is_float(dtype)) return 2;
  return is_integer(dtype) ? 1 : 0;
}

Scalar wider(Scalar a, Scalar b) {
  return byte_size(a) >= byte_size(b) ? a : b;
}

Scalar promote_strong(Scalar a, Scalar b) {
  if (kind_rank(a) < kind_rank(b)) std::swap(a, b);
  if (a == b || b == Scalar::Bool) return a;
  if (is_float8(a) || is_float8(b)) return promote_strong(for_arithmetic(a), for_arithmetic(b));
  if (is_float(a)) {
    if (is_narrow_float(a) && is_narrow_float(b)) return Scalar::Float32;
    return wider(a, float_for(b));
  }
  if (is_signed(a) == is_signed(b)) return wider(a, b);
  if (is_unsigned(a)) std::swap(a, b);
  if (b == Scalar::UInt64) return Scalar::Float64;
  return wider(a, integer_of_size(2 * byte_size(b), true));
}

/// What NumPy's function computes on bools, where that is again an op on bools.
std::optional<Opcode> on_bools(Opcode opcode) {
  switch (opcode) {
    case Add:
    case Max: return Or;
    case Mul:
    case Min: return And;
    default: return has(opcode, kOnBools) ? std::optional(opcode) : std::nullopt;
  }
}

}  // namespace

ElementType promote(ElementType a, ElementType b) {
  if (a.weak && b.weak) return kind_rank(a.dtype) >= kind_rank(b.dtype) ? a : b;
  if (!a.weak && !b.weak) return {promote_strong(a.dtype, b.dtype)};
  if (a.weak) std::swap(a, b);
  if (kind_rank(a.dtype) >= kind_rank(b.dtype)) return {for_arithmetic(a.dtype)};
  return {a.dtype == Scalar::Bool ? settled(b) : b.dtype};
}

Scalar settled(ElementType type) {
  return type.weak && is_float(type.dtype) ? Scalar::Float32 : type.dtype;
}

Scalar float_for(Scalar dtype) {
  if (is_float(dtype)) return for_arithmetic(dtype);
  if (byte_size(dtype) == 1) return Scalar::Float16;
  return byte_size(dtype) == 2 ? Scalar::Float32 : Scalar::Float64;
}

Scalar sum_type(Scalar dtype) {
  if (is_float(dtype)) return for_arithmetic(dtype);
  return is_unsigned(dtype) ? Scalar::UInt64 : Scalar::Int64;
}

std::optional<ElementwiseRule> elementwise_rule(Opcode opcode,
                                                std::span<const ElementType> operands) {
  ElementType common = operands.back();
  for (const ElementType& operand : operands.subspan(opcode == Select ? 1 : 0)) {
    common = promote(common, operand);
  }
  if (opcode == Select) {
    if (!operands[0].weak) common = {settled(common)};
    return ElementwiseRule{opcode, common, common};
  }

  common.dtype = for_arithmetic(common.dtype);
  const bool is_bool = common.dtype == Scalar::Bool;
  const bool rounds = opcode == Floor || opcode == Ceil || opcode == Round || opcode == Trunc;
  if (is_float(common.dtype)) {
    if (!has(opcode, kOnFloats)) return std::nullopt;
  } else if (rounds || (opcode == Abs && !is_signed(common.dtype))) {
    opcode = Cast;
  } else if (is_bool && on_bools(opcode)) {
    opcode = *on_bools(opcode);
  } else if (opcode == Div) {
    common.dtype = Scalar::Float64;
  } else if (opcode == Fmod || has(opcode, kOnIntegers)) {
    if (is_bool && !common.weak && (opcode == Sub || opcode == Neg)) return std::nullopt;
    if (is_bool) common.dtype = common.weak ? Scalar::Int64 : Scalar::Int8;
    if (opcode == Fmod) opcode = TruncRem;
  } else {
    common.dtype = common.weak ? Scalar::Float64 : float_for(common.dtype);
  }
  const bool compares = info(opcode).form == Form::Compare;
  return ElementwiseRule{opcode, common, {compares ? Scalar::Bool : common.dtype, common.weak}};
}

}  // namespace lanewise::graph
