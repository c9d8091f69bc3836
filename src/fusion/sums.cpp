#include "fusion/sums.h"

#include "fusion/program.h"
#include "ir/constant.h"

namespace lanewise::array {

using ir::Opcode;

ir::Scalar accumulator_type(ir::Opcode combiner, ir::Scalar dtype) {
  return combiner == Opcode::Add && dtype == ir::Scalar::Float32 ? ir::Scalar::Float64 : dtype;
}

std::uint64_t initial_bits(ir::Opcode combiner, ir::Scalar dtype) {
  return combiner == Opcode::Add ? 0 : ir::identity_bits(combiner, dtype);
}

const Term* Adder::combine(ir::Opcode opcode, const Term* left, const Term* right,
                           std::optional<int> fused) const {
  if (!fused) return terms_.apply(opcode, {left, right}, location_);
  const Term* product = fused == 0 ? left : right;
  ensure(product->kind == TermKind::Apply && product->opcode == Opcode::Mul,
         "a product that was to be fused has been stored");
  std::vector operands = product->operands;
  operands.push_back(fused == 0 ? right : left);
  if (opcode == Opcode::Sub) {
    const Term*& subtracted = fused == 0 ? operands[2] : operands[0];
    subtracted = terms_.apply(Opcode::Neg, {subtracted}, location_);
  }
  return terms_.apply(Opcode::MulAdd, operands, location_);
}

const Term* Adder::unroll(ir::Opcode opcode, const Term* element, const Index& variables,
                          bool fuses) const {
  const Term* total = nullptr;
  for_each_point(variables, [&](const Replacer& point) {
    const Term* next = terms_.substitute(element, point);
    total = total == nullptr
                ? next
                : combine(opcode, total, next, fuses ? std::optional(1) : std::nullopt);
  });
  return total != nullptr ? total : terms_.constant(element->type, 0);
}

}  // namespace lanewise::array
