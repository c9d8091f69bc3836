// Checks a function against the rules of ops.def.
#pragma once

#include <string>

#include "ir/function.h"

namespace lanewise::ir {

class InvalidFunction : public InternalError {
 public:
  InvalidFunction(const std::string& cause, const Op* op) : InternalError(cause), op(op) {}

  const Op* op;  ///< Null for a fault of the function as a whole. It lives as long as the function.
};

/// Throws an InvalidFunction that names the first op with the wrong operands, attributes, results
/// or regions, or that uses a value which is not in scope.
void verify(const Function& function);

}  // namespace lanewise::ir
