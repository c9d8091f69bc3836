#pragma once

#include "analysis/facts.h"

namespace lanewise::passes::inline common {

/// Drops the edge tests of `bounds="zero"` that are known to pass and the wrapping of integers
/// that are known to fit. It makes a division floor where no operand is negative, since that is the
/// kind that later passes know most about. It works in place, so the facts stay good, and it leaves
/// dead code.
void apply_facts(ir::Function& function, const analysis::Facts& facts);

}  // namespace lanewise::passes::inline common
