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

}  // namespace lanewise::emit::llvm
