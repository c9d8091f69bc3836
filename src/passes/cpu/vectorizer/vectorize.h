#pragma once

#include "ir/function.h"
#include "passes/common/pass.h"

namespace lanewise::passes::cpu::vectorizer {

/// Drops the checks that the facts prove, and then rewrites the cheapest loop of each nest as
/// explicit vectors, whether it runs over programs, over threads, or within one thread.
/// Afterwards no SIMD collective remains.
void vectorize(ir::Function& function, Context& context);

}  // namespace lanewise::passes::cpu::vectorizer
