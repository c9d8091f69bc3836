// Element-wise operations on a user's values: promotion, broadcasting and casts.
#pragma once

#include "ir/builder.h"

namespace lanewise::front {

/// Any unary, binary or ternary op or comparison, on operands of any types. Bools count as ints
/// except in logic, and integers become weak floats for an op that takes only floats.
ir::Value* apply(ir::Builder& build, ir::Opcode opcode, ir::Values operands);

/// `if_true` where `condition` is not zero, element by element.
ir::Value* where(ir::Builder& build, ir::Value* condition, ir::Value* if_true, ir::Value* if_false);

/// Rounds or wraps to `target`, and gives the result in its computed type.
ir::Value* cast(ir::Builder& build, ir::Value* value, ir::Scalar target);
/// Python's `float`: a float stays as it is, and anything else becomes a weak one.
ir::Value* to_float(ir::Builder& build, ir::Value* value);
/// Reads the bits of a float, or the low bits of an integer, as `target`.
ir::Value* bitcast(ir::Builder& build, ir::Value* value, ir::Scalar target);

}  // namespace lanewise::front
