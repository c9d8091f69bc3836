// The distributive law in a vectorised sum: a factor that is uniform across a bundle multiplies the
// sum of its terms once, and not each of them.
#pragma once

#include "ir/builder.h"

namespace lanewise::passes::cpu::vectorizer {

/// How many of the terms that an iteration adds up have three factors or more. One with fewer
/// already takes a single `mul_add`.
int count_long_products(const ir::Op& loop);

/// Combines `parts` into `total`, all being vectors of one type. In a sum, it takes out the uniform
/// factors that terms have in common.
ir::Value* combine_parts(ir::Builder& build, ir::Opcode combiner, ir::Value* total,
                         const ir::Values& parts);

}  // namespace lanewise::passes::cpu::vectorizer
