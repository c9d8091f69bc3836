#include "passes/common/take_loop_hints.h"

namespace lanewise::passes::inline common {
namespace {

void take_hints_in(ir::Region& region, LoopHints& hints) {
  std::erase_if(region.ops, [&](const ir::Op* op) {
    for (ir::Region* inner : op->regions) take_hints_in(*inner, hints);
    if (!op->is(ir::Opcode::HintVector) && !op->is(ir::Opcode::HintScalar)) return false;
    hints[{op->location.file, op->location.line}] = op->is(ir::Opcode::HintVector);
    return true;
  });
}

}  // namespace

void take_loop_hints(ir::Function& function, LoopHints& hints) {
  take_hints_in(*function.body, hints);
}

}  // namespace lanewise::passes::inline common
