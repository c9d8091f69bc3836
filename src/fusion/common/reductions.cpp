#include "fusion/common/reductions.h"

#include "ir/constant.h"

namespace lanewise::fusion::inline common {

using ir::Opcode;

Size combined_count(const Graph& graph, const Node& node) {
  const graph::Shape& shape = graph.nodes[node.operands[0]].shape;
  if (node.kind == NodeKind::Matmul) return shape.back();
  Size count = 1;
  for (const int axis : node.axes) count = count * shape[axis];
  return count;
}

bool needs_loop(const Graph& graph, const Node& node) {
  constexpr std::int64_t kMaxUnrolledElements = 8;
  if (node.kind != NodeKind::Reduce && node.kind != NodeKind::Matmul) return false;
  const std::optional<std::int64_t> count = combined_count(graph, node).constant();
  return !count || *count > kMaxUnrolledElements;
}

ir::Scalar accumulator_type(const MiddleForm& form, ir::Opcode combiner, ir::Scalar dtype) {
  const std::optional<schedules::GpuMachine>& gpu = form.machine.gpu;
  if (gpu && (!gpu->has_float64 || form.graph.math != ir::MathMode::Strict)) return dtype;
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
  std::vector operands = chained(product->operands, {fused == 0 ? right : left});
  if (opcode == Opcode::Sub) {
    const Term*& subtracted = fused == 0 ? operands[2] : operands[0];
    subtracted = terms_.apply(Opcode::Neg, {subtracted}, location_);
  }
  return terms_.apply(Opcode::MulAdd, operands, location_);
}

const Term* Adder::unroll(ir::Opcode opcode, const Term* element, const Index& variables,
                          bool fuses) const {
  const Term* total = nullptr;
  for_each_point(variables, [&](const graph::Replacer& point) {
    const Term* next = terms_.substitute(element, point);
    total = total == nullptr
                ? next
                : combine(opcode, total, next, fuses ? std::optional(1) : std::nullopt);
  });
  return total != nullptr ? total : terms_.constant(element->type, 0);
}

void narrow(MiddleForm& form, Definition& definition, const Size& first, const Size& length) {
  const Size whole = definition.reduced[0];
  const Size& extent = extent_of(whole);
  const Size part =
      form.new_variable(exact_quotient(extent, length) ? length : min(length, extent - first));
  form.replace_variable(definition, whole, first + part, {part});
}

Definition with_reduction_of(MiddleForm& form, const Definition& definition, Definition place) {
  place.combiner = definition.combiner;
  place.reduced = definition.reduced;
  place.operands = definition.operands;
  place.value =
      form.terms.make({.kind = TermKind::Accumulated, .type = definition.operands[0]->type});
  place.repeats = definition.repeats;
  place.location = definition.location;
  return place;
}

std::optional<Definition> take_out_parts(MiddleForm& form, Definition& definition,
                                         const Size& length) {
  const Size part = form.new_variable(ceil_div(extent_of(definition.reduced[0]), length));
  if (part == 0) return std::nullopt;

  const Index variables = chained(Index{part}, definition.variables);
  const ir::Scalar type = definition.operands[0]->type;
  Definition partial = with_reduction_of(form, definition, form.define_new(type, variables));

  narrow(form, partial, part * length, length);
  form.memories[partial.memory].holds_partial_results = true;
  definition.reduced = {part};
  definition.operands = {form.stored_by(partial)};
  return partial;
}

}  // namespace lanewise::fusion::inline common
