#pragma once

#include "ir/function.h"
#include "support/target.h"

namespace lanewise::passes::cpu::legalizer {

/// Rewrites each op that the target lacks, or would run slowly, in terms of those that it has.
/// Needs `expand_math`. It may leave dead ops behind.
void legalize(ir::Function& function, const Target& target);

}  // namespace lanewise::passes::cpu::legalizer
