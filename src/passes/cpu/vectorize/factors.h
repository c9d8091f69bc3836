// Sums whose terms are scaled, as in `total += (level * scale) * x`.
#pragma once

#include "ir/builder.h"

namespace lanewise::passes {

/// How many of the products that an iteration adds up have an operand that is itself a product.
int count_scaled_terms(const ir::Op& loop);

/// Combines `parts` into `total`, all being vectors of one type. In a sum, the terms that are
/// scaled by one scalar are added first and scaled once.
ir::Value* combine_parts(ir::Builder& build, ir::Opcode combiner, ir::Value* total,
                         const ir::Values& parts);

}  // namespace lanewise::passes
