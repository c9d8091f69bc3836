// Math ops, and `floor_div` and `mod` on floats, as calls. A call is to the language's own function
// where that is promised to be accurate, and otherwise to one that the source defines.
#pragma once

#include <map>
#include <string>

#include "emit/c_family/dialects/dialect.h"
#include "ir/function.h"

namespace lanewise::emit::c_family {

/// By name. The body of each yields the result of an op on its parameters.
using MathFunctions = std::map<std::string, ir::Function>;

bool is_math_call(const ir::Op& op);
/// Empty unless the op needs one of the `MathFunctions`.
std::string math_function_name(const dialects::Dialect& dialect, const ir::Op& op);
/// Whether its last operand is part of the function, and no parameter. A power with a constant
/// exponent is often a few products.
bool keeps_constant(const ir::Op& op);

}  // namespace lanewise::emit::c_family
