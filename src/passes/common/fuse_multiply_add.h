#pragma once

#include "ir/function.h"

namespace lanewise::passes::inline common {

/// In fast math, joins float sums with the products that `analysis::ProductFusion` allows, and a
/// reduction with the terms that have no other use. It runs before any pass recomputes a value or
/// copies a loop, so that all copies round alike.
void fuse_multiply_add(ir::Function& function);

}  // namespace lanewise::passes::inline common
