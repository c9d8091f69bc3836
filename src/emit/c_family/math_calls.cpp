#include "emit/c_family/math_calls.h"

#include "support/text.h"

namespace lanewise::emit::c_family {

bool is_math_call(const ir::Op& op) {
  const bool divides = op.is(ir::Opcode::FloorDiv) || op.is(ir::Opcode::Mod);
  return op.has(ir::kMath) || (divides && is_float(op.result()->type.scalar));
}

std::string math_function_name(const dialects::Dialect& dialect, const ir::Op& op) {
  if (!is_math_call(op)) return "";
  const std::string_view word = info(op.opcode).mnemonic;
  if (dialect.accurate_math.find(concat(' ', word, ' ')) != std::string_view::npos) return "";
  const std::string name = concat("lw_", word, '_', mnemonic(op.result()->type.scalar));
  return keeps_constant(op) ? concat(name, "_to_", op.operands[1]->bits) : name;
}

bool keeps_constant(const ir::Op& op) {
  return op.is(ir::Opcode::Pow) && op.operands[1]->is_constant;
}

}  // namespace lanewise::emit::c_family
