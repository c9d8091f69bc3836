#include "compile/gpu_math.h"

#include "ir/builder.h"
#include "passes/common/remove_dead_code.h"
#include "passes/math/expand_math.h"
#include "passes/math/without_doubles.h"

namespace lanewise::compile {
namespace {

using namespace ir;
using enum Opcode;

/// A function whose body yields the result of the op on its parameters.
Function expansion_of(const Op& op, bool has_doubles) {
  Function function("math");
  Builder build(function);
  const Type type = op.result()->type;
  Values operands;
  for (std::size_t at = 0; at < op.operands.size(); ++at) {
    operands.push_back(at == 1 && emit::c_family::keeps_constant(op)
                           ? function.constant(type, op.operands[at]->bits)
                           : function.add_parameter(at == 0 ? "x" : "y", type));
  }
  const Target machine{.has_fma = true};
  Value* result =
      has_doubles ? nullptr : passes::math::without_doubles(build, machine, op.opcode, operands);
  // A rewrite keeps only what has an effect, so the result waits in a print.
  build.append(Print, {result != nullptr ? result : build.apply(op.opcode, operands)}, {}, {},
               "{}");
  passes::math::expand_math(function, machine);
  function.body->yields = function.body->ops.back()->operands;
  function.body->ops.pop_back();
  passes::remove_dead_code(function);
  return function;
}

void add_expansions(emit::c_family::MathFunctions& functions, const Function& caller,
                    const GpuTarget& target) {
  const emit::c_family::dialects::Dialect& dialect =
      emit::c_family::dialects::dialect_of(target.language);
  walk(*caller.body, [&](const Op& op) {
    const std::string name = emit::c_family::math_function_name(dialect, op);
    if (name.empty() || functions.contains(name)) return;
    const auto added = functions.emplace(name, expansion_of(op, target.has_float64)).first;
    add_expansions(functions, added->second, target);
  });
}

}  // namespace

emit::c_family::MathFunctions expand_math_calls(const Function& function, const GpuTarget& target) {
  emit::c_family::MathFunctions functions;
  add_expansions(functions, function, target);
  return functions;
}

}  // namespace lanewise::compile
