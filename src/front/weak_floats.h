// Gives every weak float a real type.
#pragma once

#include "ir/function.h"

namespace lanewise::front {

/// Arithmetic on scalars alone becomes Float64. Any other weak value becomes Float32 if all that it
/// flows into is Float32 or a half, and Float64 if any is Float64 or an integer. Values that are
/// compared become one type, and those that are only compared or printed become Float64. A constant
/// is rounded once, at each use. Edits the function in place; afterwards its ops and parameters
/// hold no weak float.
void resolve_weak_floats(ir::Function& function);

}  // namespace lanewise::front
