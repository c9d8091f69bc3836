// Casts, in terms of the conversions that a target has.
#pragma once

#include "ir/builder.h"
#include "support/target.h"

namespace lanewise::passes::cpu::legalizer {

ir::Value* legal_cast(ir::Builder& build, const Target& target, ir::Value* value, ir::Scalar to);

/// The narrower integer that `value` was cast from without loss, or else `value`.
ir::Value* before_widening(ir::Value* value);

}  // namespace lanewise::passes::cpu::legalizer
