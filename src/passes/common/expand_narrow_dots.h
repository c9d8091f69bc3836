#pragma once

#include "ir/function.h"
#include "support/target.h"

namespace lanewise::passes::inline common {

/// Writes each `dot_*` op that is no instruction as plain arithmetic. A stage that was planned for
/// one processor may be compiled for another.
void expand_narrow_dots(ir::Function& function, NarrowDots instructions);

}  // namespace lanewise::passes::inline common
