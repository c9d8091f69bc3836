// The last step of a front end.
#pragma once

#include "ir/function.h"

namespace lanewise::front {

/// Checks the limits on arrays, resolves weak floats, and gives a verified copy without the ops
/// that were built and then abandoned.
ir::Function finish(ir::Function& draft);

}  // namespace lanewise::front
