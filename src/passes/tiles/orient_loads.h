#pragma once

#include "ir/function.h"

namespace lanewise::passes::tiles {

/// Where the columns of a loaded tile lie along memory, loads its transpose and transposes that, so
/// that each line of memory is read once. Two transpositions in a row cancel. Needs a simplified
/// function; afterwards no dead arithmetic remains.
void orient_loads(ir::Function& function);

}  // namespace lanewise::passes::tiles
