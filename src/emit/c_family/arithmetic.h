// Element-wise ops as C expressions that mean just what ops.def says.
#pragma once

#include "emit/c_family/library.h"
#include "ir/function.h"

namespace lanewise::emit::c_family {

/// Uses C's own operator where the ranges show that it is right, in 32 bits where they allow, and
/// otherwise a helper. `range` is that of the result. Each operand appears in the text once.
Expression write_elementwise(HelperLibrary& library, ir::MathMode math, const ir::Op& op,
                             const Expressions& operands, analysis::Interval range);

/// The bits of a number, as an unsigned integer of its size.
Expression write_bits(HelperLibrary& library, const Expression& number);

}  // namespace lanewise::emit::c_family
