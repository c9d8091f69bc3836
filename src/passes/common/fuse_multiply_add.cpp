#include "passes/common/fuse_multiply_add.h"

#include <unordered_map>

#include "analysis/product_fusion.h"
#include "analysis/reductions.h"
#include "analysis/uses.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "support/lists.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using enum Opcode;
using analysis::ProductFusion;

/// For each sum that fuses, the position of its product.
class FusedOperands {
 public:
  explicit FusedOperands(const Function& function)
      : function_(function), uses_(function), ids_(function.value_count(), ProductFusion::kWhole) {
    for (const Parameter& parameter : function.parameters) {
      if (is_float(parameter.value->type.scalar)) ids_[parameter.value->id] = fusion_.input();
    }
    tell(*function.body);
    fusion_.decide();
  }

  std::optional<int> of(const Op& op) const {
    if (!op.is(Add) && !op.is(Sub)) return std::nullopt;
    const auto step = accumulators_.find(&op);
    if (step != accumulators_.end()) {
      const Value* term = op.operands[1 - step->second];
      if (made_by(term, Mul) != nullptr && uses_.count(term) == 1) return 1 - step->second;
    }
    if (function_.is_stage) return std::nullopt;
    return fusion_.fused_operand(ids_[op.result()->id]);
  }

 private:
  ProductFusion::Id id_of(const Value* value) {
    const std::optional<double> constant = constant_float(value);
    return constant ? fusion_.constant(*constant) : ids_[value->id];
  }

  void open_junction(const Value* value) {
    if (is_float(value->type.scalar)) ids_[value->id] = fusion_.junction();
  }

  void flow(const Value* source, const Value* into) {
    if (is_float(source->type.scalar) && is_float(into->type.scalar)) {
      fusion_.flow(id_of(source), ids_[into->id]);
    }
  }

  void tell_control(const Op& op) {
    for (std::size_t at = 0; at < op.results.size(); ++at) {
      open_junction(op.results[at]);
      if (!op.is_loop() || !is_float(op.results[at]->type.scalar)) continue;
      flow(op.initial()[at], op.results[at]);
      for (const Region* region : op.regions) {
        ids_[region->carried()[at]->id] = ids_[op.results[at]->id];
      }
      for (const auto& [step, total] : analysis::find_steps_of_sum(op, at)) {
        accumulators_[step] = total;
      }
    }
    for (const Region* region : op.regions) {
      tell(*region);
      if (region->is_test()) continue;
      for (std::size_t at = 0; at < op.results.size(); ++at) {
        flow(region->yields[at], op.results[at]);
      }
    }
  }

  void tell_arithmetic(const Op& op) {
    const auto operands = mapped(op.operands, [&](const Value* used) { return id_of(used); });
    const auto step = accumulators_.find(&op);
    ids_[op.result()->id] = step == accumulators_.end()
                                ? fusion_.apply(op.opcode, operands)
                                : fusion_.accumulate(op.opcode, operands, step->second);
  }

  void tell(const Region& region) {
    for (const Op* op : region.ops) {
      const bool gives_float = !op->results.empty() && is_float(op->result()->type.scalar);
      const bool adds_up = op->is(SimdSum) || op->is(GroupSum) || op->is(MatrixMac);
      if (!op->regions.empty()) {
        tell_control(*op);
      } else if (gives_float && (is_elementwise(op->opcode) || adds_up)) {
        tell_arithmetic(*op);
      } else {
        // Memory, a shuffle and their like give back what they are given.
        if (gives_float) open_junction(op->result());
        for (const Value* operand : op->operands) {
          fusion_.observe(id_of(operand));
          if (gives_float) flow(operand, op->result());
          if (op->has(kWrites)) flow(operand, op->buffer());
        }
      }
    }
  }

  const Function& function_;
  analysis::Uses uses_;
  ProductFusion fusion_;
  std::vector<ProductFusion::Id> ids_;
  std::unordered_map<const Op*, int> accumulators_;
};

class Fuser : public Rewriter {
 public:
  explicit Fuser(Builder& builder) : Rewriter(builder), fused_(builder.function) {}

 private:
  void rewrite(const Op& op) override {
    const std::optional<int> side = fused_.of(op);
    if (!side) return copy(op);
    Values operands = lookup(op.operands[*side]->producer->operands);
    operands.push_back(lookup(op.operands[1 - *side]));
    if (op.is(Sub)) {
      Value*& subtracted = side == 1 ? operands[0] : operands[2];
      subtracted = build.apply(Neg, {subtracted});
    }
    bind(op.result(), build.apply(MulAdd, operands));
  }

  FusedOperands fused_;
};

}  // namespace

void fuse_multiply_add(Function& function) {
  if (function.math == MathMode::Strict) return;
  Builder builder(function);
  Fuser(builder).run();
}

}  // namespace lanewise::passes::inline common
