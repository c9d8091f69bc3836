// The ops that work on each lane alone.
#pragma once

#include "emit/llvm/writer.h"
#include "support/target.h"

namespace lanewise::emit::llvm {

/// An integer division must have a divisor that is neither 0 nor -1, as `legalize` leaves it.
LlvmValue emit_elementwise(Writer& out, const Target& target, const ir::Op& op);

}  // namespace lanewise::emit::llvm
