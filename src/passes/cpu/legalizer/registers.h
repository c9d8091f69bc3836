// `scale` and `permute`, which exist only as instructions on whole registers.
#pragma once

#include "ir/builder.h"
#include "support/target.h"

namespace lanewise::passes::cpu::legalizer {

/// A `scale` or `rsqrt_estimate`, which has no instruction for fewer or more lanes.
ir::Value* in_whole_registers(ir::Builder& build, const Target& target, ir::Opcode opcode,
                              const ir::Values& operands);
ir::Value* legal_permute(ir::Builder& build, const Target& target, ir::Value* table,
                         ir::Value* indices);

}  // namespace lanewise::passes::cpu::legalizer
