// The ops that make vectors, move their lanes about, or ask about a whole mask.
#pragma once

#include "emit/llvm/writer.h"

namespace lanewise::emit::llvm {

LlvmValue emit_lane_op(Writer& out, const ir::Op& op);

}  // namespace lanewise::emit::llvm
