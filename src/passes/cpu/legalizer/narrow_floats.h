// Between f32 and the narrow floats, by integer arithmetic where the target has no conversion.
#pragma once

#include "ir/builder.h"
#include "support/target.h"

namespace lanewise::passes::cpu::legalizer {

ir::Value* widen_float(ir::Builder& build, const Target& target, ir::Value* narrow);
ir::Value* narrow_float(ir::Builder& build, const Target& target, ir::Value* value, ir::Scalar to);

/// An f64 as an f32 whose last bit is set if anything was lost. Narrowing that gives what
/// narrowing the f64 would.
ir::Value* round_to_odd(ir::Builder& build, ir::Value* value);

}  // namespace lanewise::passes::cpu::legalizer
