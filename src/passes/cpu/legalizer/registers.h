// `scale` and `permute`, which exist only as instructions on whole registers.
#pragma once

#include "ir/builder.h"
#include "support/target.h"

namespace lanewise::passes::cpu::legalizer {

ir::Value* legal_scale(ir::Builder& build, const Target& target, ir::Value* value,
                       ir::Value* power);
ir::Value* legal_permute(ir::Builder& build, const Target& target, ir::Value* table,
                         ir::Value* indices);

}  // namespace lanewise::passes::cpu::legalizer
