#pragma once

#include "ir/function.h"

namespace lanewise::passes {

/// Makes each `reduce_*` whose address is the same for the whole launch work on a private total,
/// which the task folds into memory once, at its end. Needs the loops over programs.
void gather_reductions(ir::Function& function);

}  // namespace lanewise::passes
