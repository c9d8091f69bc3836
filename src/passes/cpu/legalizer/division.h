// Integer `floor_div`, `mod`, `trunc_div` and `trunc_rem`.
#pragma once

#include "ir/builder.h"
#include "support/target.h"

namespace lanewise::passes::cpu::legalizer {

/// Leaves only truncating divisions whose divisor is neither 0 nor -1, on which x86 traps, and of
/// those on vectors only the ones that LLVM turns into multiplications.
ir::Value* legal_division(ir::Builder& build, const Target& target, ir::Opcode opcode,
                          ir::Value* dividend, ir::Value* divisor);

}  // namespace lanewise::passes::cpu::legalizer
