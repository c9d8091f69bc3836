#include "compile/traits.h"

#include <algorithm>

namespace lanewise::compile {
namespace {

bool has_unforeseeable_loop(const ir::Function& function) {
  std::vector<bool> foreseeable(function.value_count());
  for (const ir::Parameter& parameter : function.parameters) {
    foreseeable[parameter.value->id] = true;
  }
  const auto are_foreseeable = [&](std::span<ir::Value* const> values) {
    return std::ranges::all_of(values, [&](const ir::Value* value) {
      const bool is_real = ir::is_float(value->type.scalar) && !value->type.is_buffer();
      return !is_real && (value->is_constant || foreseeable[value->id]);
    });
  };
  return ir::contains(*function.body, [&](const ir::Op& op) {
    if (op.is(ir::Opcode::For)) {
      foreseeable[op.body().arguments.front()->id] = true;
      return !are_foreseeable(std::span(op.operands).first(3));
    }
    if (op.has(ir::kPure) && are_foreseeable(op.operands)) foreseeable[op.result()->id] = true;
    return op.is(ir::Opcode::While);
  });
}

}  // namespace

RtTraits traits_of(const ir::Function& function) {
  const auto is_print = [](const ir::Op& op) { return op.is(ir::Opcode::Print); };
  const auto is_spin = [](const ir::Op& op) {
    return op.is(ir::Opcode::While) && ir::contains(op, ir::having(ir::kAtomic));
  };
  return {.prints = ir::contains(*function.body, is_print),
          .unbounded = has_unforeseeable_loop(function),
          .waits = ir::contains(*function.body, is_spin)};
}

}  // namespace lanewise::compile
