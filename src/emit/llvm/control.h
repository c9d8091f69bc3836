// From `if`, `for` and `while` to blocks and phis.
#pragma once

#include <functional>

#include "emit/llvm/writer.h"
#include "support/target.h"

namespace lanewise::emit::llvm {

/// Writes the ops of a region, whose arguments are bound.
using EmitRegion = std::function<void(const ir::Region&)>;

/// Writes the op and binds its results.
void emit_control(Writer& out, const Target& target, const ir::Op& op,
                  const EmitRegion& emit_region);

/// On AVX2, LLVM would pack a mask into 16-bit lanes for a phi and unpack it afterwards. So it
/// travels in the sign bits of floats, behind a fence that keeps LLVM from undoing that.
bool travels_as_floats(const Target& target, ir::Type type);

}  // namespace lanewise::emit::llvm
