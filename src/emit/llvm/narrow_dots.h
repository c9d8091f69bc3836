#pragma once

#include "emit/llvm/writer.h"
#include "support/target.h"

namespace lanewise::emit::llvm {

/// One of the `dot_*` ops, as the target's instruction. Needs a vector that fills a register.
LlvmValue emit_narrow_dot(Writer& out, const Target& target, const ir::Op& op);

}  // namespace lanewise::emit::llvm
