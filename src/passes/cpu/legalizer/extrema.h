// `min` and `max`, in which a NaN wins and -0.0 is below 0.0.
#pragma once

#include "ir/builder.h"
#include "support/target.h"

namespace lanewise::passes::cpu::legalizer {

ir::Value* legal_extremum(ir::Builder& build, const Target& target, ir::Opcode opcode,
                          ir::Value* left, ir::Value* right);

}  // namespace lanewise::passes::cpu::legalizer
