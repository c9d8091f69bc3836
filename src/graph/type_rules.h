// The dtypes of results: the array API standard's, and NumPy's where the standard is silent.
//
// The one exception is that a Python float that meets only bools, or no array at all, gives the
// default dtype, Float32.
#pragma once

#include <optional>
#include <span>

#include "ir/opcode.h"
#include "ir/type.h"

namespace lanewise::graph {

struct ElementType {
  ir::Scalar dtype = ir::Scalar::Float32;
  bool weak = false;
};

ElementType promote(ElementType a, ElementType b);
/// The dtype that an array made from it has.
ir::Scalar settled(ElementType type);
/// The type in which values of `dtype` are held and computed with.
constexpr ir::Scalar computed_as(ir::Scalar dtype) {
  return ir::is_narrow_float(dtype) ? ir::Scalar::Float32 : dtype;
}
/// Floats of 8 bits are only storage, so what is computed from them is not of their type.
constexpr ir::Scalar for_arithmetic(ir::Scalar dtype) {
  return ir::is_float8(dtype) ? ir::Scalar::Float32 : dtype;
}
/// The least float that NumPy converts `dtype` to, for functions such as `exp`.
ir::Scalar float_for(ir::Scalar dtype);
/// Of a sum: integers and bools widen to 64 bits.
ir::Scalar sum_type(ir::Scalar dtype);

struct ElementwiseRule {
  /// What to compute, which on bools may differ from what was asked. `Cast` leaves it unchanged.
  ir::Opcode opcode = ir::Opcode::Add;
  ElementType operands;  ///< What each is converted to first, but for a `select`'s condition.
  ElementType result;
};

/// Nothing if the op is not defined on these types.
std::optional<ElementwiseRule> elementwise_rule(ir::Opcode opcode,
                                                std::span<const ElementType> operands);

}  // namespace lanewise::graph
