#include "compile/traits.h"

#include <algorithm>

#include "analysis/uniformity.h"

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
      return !are_foreseeable(op.controls());
    }
    if (op.has(ir::kPure) && are_foreseeable(op.operands)) foreseeable[op.result()->id] = true;
    return op.is(ir::Opcode::While);
  });
}

}  // namespace

RtTraits traits_of(const ir::Function& function) {
  return {.prints = ir::contains(*function.body, ir::having(ir::Opcode::Print)),
          .unbounded = has_unforeseeable_loop(function),
          .waits = ir::contains(*function.body, analysis::may_spin)};
}

}  // namespace lanewise::compile
