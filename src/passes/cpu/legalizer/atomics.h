// Atomics and grid reductions.
#pragma once

#include "ir/builder.h"
#include "support/target.h"

namespace lanewise::passes::cpu::legalizer {

/// Builds what `op` does, and gives its results. Each atomic that is left is unmasked, on a tensor,
/// and one of LLVM's atomic instructions.
ir::Values legal_atomic(ir::Builder& build, const Target& target, const ir::Op& op);

}  // namespace lanewise::passes::cpu::legalizer
