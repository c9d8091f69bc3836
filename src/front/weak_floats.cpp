#include "front/weak_floats.h"

#include <utility>
#include <vector>

#include "ir/builder.h"

namespace lanewise::front {

using namespace ir;

namespace {

enum class Demand : std::uint8_t { None, Single, Double };

bool is_weak(const Value* value) {
  return value->type.scalar == Scalar::WeakFloat;
}

/// The precision that each weak value needs, found by following its uses.
class Demands {
 public:
  explicit Demands(const Function& function)
      : demands_(function.value_count()), sources_(function.value_count()) {
    walk(*function.body, [&](const Op& op) { visit(op); });
    propagate();
    // Decide them all before any spreads, so that their order does not matter.
    std::erase_if(observed_, [&](const Value* value) { return of(value) != Demand::None; });
    for (const Value* value : observed_) pending_.emplace_back(value, Demand::Double);
    propagate();
  }

  /// A value that nothing needs takes the cheaper type.
  Scalar type_of(const Value* value) const {
    return of(value) == Demand::Double ? Scalar::Float64 : Scalar::Float32;
  }

 private:
  Demand of(const Value* value) const { return demands_[value->id]; }

  void flows(const Value* source, const Value* into) {
    if (is_weak(source) && !source->is_constant && !into->is_constant) {
      sources_[into->id].push_back(source);
    }
  }

  void tie(const Value* first, const Value* second) {
    flows(first, second);
    flows(second, first);
  }

  void visit_control(const Op& op) {
    for (std::size_t index = 0; index < op.results.size(); ++index) {
      const Value* result = op.results[index];
      if (!is_weak(result)) continue;
      flows(op.body().yields[index], result);
      flows(op.is_loop() ? op.initial()[index] : op.regions[0]->yields[index], result);
      if (!op.is_loop()) continue;
      for (const Region* region : op.regions) tie(region->carried()[index], result);
    }
  }

  void visit(const Op& op) {
    if (!op.regions.empty()) {
      visit_control(op);
      return;
    }
    if (op.form() == Form::Compare) tie(op.operands[0], op.operands[1]);
    for (const Value* operand : op.operands) {
      if (!is_weak(operand) || operand->is_constant) continue;
      if (op.results.empty() || op.result()->type.scalar == Scalar::Bool) {
        observed_.push_back(operand);
      } else if (is_weak(op.result())) {
        flows(operand, op.result());
      } else {
        const Scalar target = op.result()->type.scalar;
        const bool is_single = target == Scalar::Float32 || is_half(target);
        pending_.emplace_back(operand, is_single ? Demand::Single : Demand::Double);
      }
    }
  }

  void propagate() {
    while (!pending_.empty()) {
      const auto [value, demand] = pending_.back();
      pending_.pop_back();
      if (demand <= of(value)) continue;
      demands_[value->id] = demand;
      for (const Value* source : sources_[value->id]) pending_.emplace_back(source, demand);
    }
  }

  std::vector<Demand> demands_;
  std::vector<std::vector<const Value*>> sources_;
  std::vector<const Value*> observed_;
  std::vector<std::pair<const Value*, Demand>> pending_;
};

class Resolver {
 public:
  explicit Resolver(Function& function)
      : demands_(function),
        build_(function),
        was_weak_(function.value_count()),
        replacements_(function.value_count()) {
    for (const Parameter& parameter : function.parameters) retype(parameter.value);
    resolve(*function.body, {});
  }

 private:
  void retype(Value* value) {
    if (!is_weak(value)) return;
    was_weak_[value->id] = true;
    value->type.scalar = demands_.type_of(value);
  }

  void use_as(Value*& value, Scalar wanted) {
    if (is_weak(value) || was_weak_[value->id]) {
      value = build_.cast(value, wanted);
    } else if (Value* replacement = replacements_[value->id]) {
      value = replacement;
    }
  }

  /// The type in which `op` takes the weak value `operand`.
  static Scalar wanted_type(const Op& op, std::size_t operand) {
    if (op.is_loop()) {
      const std::size_t range_operands = op.operands.size() - op.results.size();
      if (operand >= range_operands) return op.results[operand - range_operands]->type.scalar;
    } else if (op.form() == Form::Compare && is_weak(op.operands[operand])) {
      return op.operands[1 - operand]->type.scalar;
    } else if (!op.is(Opcode::Cast) && op.has(kPure | kEffect) && !op.results.empty() &&
               is_float(op.result()->type.scalar)) {
      return op.result()->type.scalar;
    }
    const Value* value = op.operands[operand];
    return is_weak(value) ? Scalar::Float64 : value->type.scalar;
  }

  /// `results` are what the region's yields become.
  void resolve(Region& region, const Values& results) {
    for (Value* argument : region.arguments) retype(argument);
    for (Op* op : std::exchange(region.ops, {})) {
      for (Value* result : op->results) retype(result);
      for (Region* inner : op->regions) {
        const bool is_test = op->is(Opcode::While) && inner != &op->body();
        resolve(*inner, is_test ? op->regions[0]->yields : op->results);
      }
      build_.region = &region;
      build_.location = op->location;
      for (std::size_t index = 0; index < op->operands.size(); ++index) {
        use_as(op->operands[index], wanted_type(*op, index));
      }
      if (op->is(Opcode::Cast) && op->operands[0]->type == op->result()->type) {
        replacements_[op->result()->id] = op->operands[0];
      } else {
        region.ops.push_back(op);
      }
    }
    build_.region = &region;
    if (region.owner != nullptr) build_.location = region.owner->location;
    for (std::size_t index = 0; index < region.yields.size(); ++index) {
      use_as(region.yields[index], results[index]->type.scalar);
    }
  }

  Demands demands_;
  Builder build_;
  std::vector<bool> was_weak_;
  Values replacements_;
};

}  // namespace

void resolve_weak_floats(Function& function) {
  const Resolver resolver(function);
}

}  // namespace lanewise::front
