#include "front/weak_floats.h"

#include <functional>
#include <utility>
#include <vector>

#include "front/marks.h"
#include "front/scalar_values.h"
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

    // A scalar's precision must not spread to each element that it is compared with.
    for (auto& sources : sources_) std::erase_if(sources, std::mem_fn(&Source::is_compared));
    const ScalarValues scalars(function);
    walk(*function.body, [&](const Op& op) { keep_precision(op, scalars); });
    propagate();
  }

  /// A value that nothing needs takes the cheaper type.
  Scalar type_of(const Value* value) const {
    return of(value) == Demand::Double ? Scalar::Float64 : Scalar::Float32;
  }

 private:
  struct Source {
    const Value* value;
    bool is_compared;
  };

  Demand of(const Value* value) const { return demands_[value->id]; }

  void flows(const Value* source, const Value* into, bool is_compared = false) {
    if (is_weak(source) && !source->is_constant && !into->is_constant) {
      sources_[into->id].push_back({source, is_compared});
    }
  }

  void tie(const Value* first, const Value* second, bool is_compared = false) {
    flows(first, second, is_compared);
    flows(second, first, is_compared);
  }

  void visit_control(const Op& op) {
    for (std::size_t index = 0; index < op.results.size(); ++index) {
      const Value* result = op.results[index];
      if (!is_weak(result)) continue;
      for (const Value* source : op.incoming(index)) flows(source, result);
      if (!op.is_loop()) continue;
      for (const Region* region : op.regions) tie(region->carried()[index], result);
    }
  }

  void visit(const Op& op) {
    if (!op.regions.empty()) {
      visit_control(op);
      return;
    }
    if (op.form() == Form::Compare) tie(op.operands[0], op.operands[1], true);
    for (const Value* operand : op.operands) {
      if (!is_weak(operand) || operand->is_constant) continue;
      if (op.results.empty() || op.result()->type.scalar == Scalar::Bool) {
        observed_.push_back(operand);
      } else if (is_weak(op.result())) {
        flows(operand, op.result());
      } else {
        const Scalar target = op.result()->type.scalar;
        const bool is_single = target == Scalar::Float32 || is_narrow_float(target);
        pending_.emplace_back(operand, is_single ? Demand::Single : Demand::Double);
      }
    }
  }

  /// Asks for Float64 where Python would compute with scalars alone.
  void keep_precision(const Op& op, const ScalarValues& scalars) {
    using enum Opcode;
    if (op.results.empty()) return;
    const bool only_passes_on = op.is(If) || op.is(Select) || op.is(Cast) || op.is(Splat) ||
                                op.is(Neg) || op.is(Abs) || op.is(Min) || op.is(Max);
    // What each element chooses is per-element work, but rounded terms could cancel.
    const bool may_cancel = op.is(Add) || op.is(Sub);
    for (Value* result : op.results) {
      const bool is_scalar =
          may_cancel ? scalars.is_made_of_scalars(result) : scalars.is_scalar(result);
      if (marked_facts(result) != kInDouble && (only_passes_on || !is_scalar)) continue;
      for (const Value* value : op.form() == Form::Compare ? op.operands : Values{result}) {
        if (is_weak(value) && !value->is_constant) pending_.emplace_back(value, Demand::Double);
      }
    }
  }

  void propagate() {
    while (!pending_.empty()) {
      const auto [value, demand] = pending_.back();
      pending_.pop_back();
      if (demand <= of(value)) continue;
      demands_[value->id] = demand;
      for (const Source& source : sources_[value->id]) pending_.emplace_back(source.value, demand);
    }
  }

  std::vector<Demand> demands_;
  std::vector<std::vector<Source>> sources_;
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
    const bool may_convert = is_weak(value) || was_weak_[value->id];
    if (Value* replacement = replacements_[value->id]) value = replacement;
    if (may_convert) value = build_.cast(value, wanted);
  }

  /// The type in which `op` takes the weak value `operand`.
  static Scalar wanted_type(const Op& op, std::size_t operand) {
    if (op.is_loop()) {
      const std::size_t range_operands = op.operands.size() - op.results.size();
      if (operand >= range_operands) return op.results[operand - range_operands]->type.scalar;
    } else if (op.form() == Form::Compare) {
      const Scalar other = op.operands[1 - operand]->type.scalar;
      if (is_weak(op.operands[operand]) || other == Scalar::Float32) return other;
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
      for (Region* inner : op->regions)
        resolve(*inner, inner->is_test() ? inner->yields : op->results);
      build_.region = &region;
      build_.location = op->location;
      for (std::size_t index = 0; index < op->operands.size(); ++index) {
        use_as(op->operands[index], wanted_type(*op, index));
      }
      if (is_mark(*op)) op->numbers.clear();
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
