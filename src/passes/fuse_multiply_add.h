#pragma once

#include "ir/function.h"

namespace lanewise::passes {

/// In fast math, joins each float sum with a product that has no other use. It runs first, so that
/// the choice follows the user's text and not what later passes share or recompute.
void fuse_multiply_add(ir::Function& function);

}  // namespace lanewise::passes
