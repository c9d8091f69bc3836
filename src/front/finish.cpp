#include "front/finish.h"

#include <algorithm>

#include "front/int_flags.h"
#include "front/memory.h"
#include "front/weak_floats.h"
#include "ir/rewriter.h"
#include "ir/verifier.h"

namespace lanewise::front {
namespace {

/// Must come before weak floats become doubles too.
void mark_doubles(ir::Function& function) {
  const auto is_double = [](const ir::Value* value) {
    return value->type.scalar == ir::Scalar::Float64;
  };
  const auto shows_doubles = [&](const ir::Op& op) {
    return op.has(ir::kReads | ir::kWrites) && is_double(op.buffer()) &&
           function.parameter_of(op.buffer()) != nullptr;
  };
  if (ir::contains(*function.body, shows_doubles)) return;
  ir::Builder build(function);
  const bool asks = ir::contains(*function.body, [&](const ir::Op& op) {
    build.location = op.location;
    return std::ranges::any_of(op.operands, is_double) ||
           std::ranges::any_of(op.results, is_double);
  });
  if (asks) build.array(ir::Opcode::LocalArray, ir::Scalar::Float64, 0, "Float64");
}

}  // namespace

ir::Function finish(ir::Function& draft) {
  check_arrays(draft);
  mark_doubles(draft);
  carry_int_flags(draft);
  resolve_weak_floats(draft);
  // The copy would follow a pointer to nowhere if a value were out of scope.
  ir::verify(draft);
  return ir::clone(draft);
}

}  // namespace lanewise::front
