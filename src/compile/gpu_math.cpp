#include "compile/gpu_math.h"

#include "emit/c_family/body.h"
#include "passes/common/remove_dead_code.h"
#include "passes/math/expand_math.h"
#include "passes/math/without_doubles.h"
#include "support/text.h"

namespace lanewise::gpu {
namespace {

using namespace ir;
using enum Opcode;

/// A power with a constant exponent is often a few products.
bool keeps_constant(const Op& op, std::size_t operand) {
  return op.is(Pow) && operand == 1 && op.operands[1]->is_constant;
}

/// A function whose body yields the result of the op on its parameters.
Function expansion_of(const Op& op, bool has_doubles) {
  Function function("math");
  Builder build(function);
  const Type type = op.result()->type;
  Values operands;
  for (std::size_t at = 0; at < op.operands.size(); ++at) {
    operands.push_back(keeps_constant(op, at) ? function.constant(type, op.operands[at]->bits)
                                              : function.add_parameter(at == 0 ? "x" : "y", type));
  }
  const Target machine{.has_fma = true};
  Value* result =
      has_doubles ? nullptr : passes::math::without_doubles(build, machine, op.opcode, operands);
  // A rewrite keeps only what has an effect, so the result waits in a print.
  build.append(Print, {result != nullptr ? result : build.apply(op.opcode, operands)}, {}, {},
               "{}");
  passes::expand_math(function, machine);
  function.body->yields = function.body->ops.back()->operands;
  function.body->ops.pop_back();
  passes::remove_dead_code(function);
  return function;
}

void define(HelperLibrary& library, const std::string& name, const Op& op) {
  const Function function = expansion_of(op, library.target().has_float64);
  Names names;
  BodyWriter writer(function, library, names, nullptr);
  const std::string type = library.type_name(op.result()->type.scalar);
  std::string parameters;
  for (const Parameter& parameter : function.parameters) {
    const std::string own = names.claim(parameter.name);
    writer.set(parameter.value, {own, parameter.value->type.scalar});
    parameters += concat(parameters.empty() ? "" : ", ", type, ' ', own);
  }
  const std::string body = writer.write();
  library.define(name,
                 concat(library.expand("$fn "), type, ' ', name, '(', parameters, ") {\n", body,
                        "  return ", writer.get(function.body->yields[0]).text, ";\n}\n"));
}

}  // namespace

Expression write_math(HelperLibrary& library, const Op& op, const Expressions& operands) {
  const Scalar type = op.result()->type.scalar;
  const std::string_view word = info(op.opcode).mnemonic;
  if (library.dialect().accurate_math.find(concat(' ', word, ' ')) != std::string_view::npos) {
    return call(concat(word, type == Scalar::Float32 ? library.expand("$mathSuffix") : ""),
                operands, type);
  }
  std::string name = concat("lw_", word, '_', mnemonic(type));
  Expressions arguments = operands;
  if (keeps_constant(op, operands.size() - 1)) {
    name += concat("_to_", op.operands[1]->bits);
    arguments.pop_back();
  }
  if (!library.is_defined(name)) define(library, name, op);
  return call(name, arguments, type);
}

}  // namespace lanewise::gpu
