#pragma once

#include "emit/c_family/expression.h"
#include "ir/function.h"

namespace lanewise::gpu {

/// A call for a math op, or for `floor_div` or `mod` on floats. It is to the language's own
/// function where that is promised to be accurate, and otherwise to one written from `passes/math`.
Expression write_math(HelperLibrary& library, const ir::Op& op, const Expressions& operands);

}  // namespace lanewise::gpu
