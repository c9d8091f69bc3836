#pragma once

#include "ir/function.h"

namespace lanewise::passes::inline common {

/// Finds the float sums that are written in two loops and then set against each other, as are the
/// scores of an attention that takes their maximum in a first pass. Two loops might be regrouped in
/// two ways, so these add their terms in order: afterwards they are no reductions.
void order_repeated_sums(ir::Function& function);

}  // namespace lanewise::passes::inline common
