// Checks a function against the rules of ops.def.
#pragma once

#include "ir/function.h"

namespace lanewise::ir {

/// Throws an InternalError that names the first op with the wrong operands, attributes, results or
/// regions, or that uses a value which is not in scope.
void verify(const Function& function);

}  // namespace lanewise::ir
