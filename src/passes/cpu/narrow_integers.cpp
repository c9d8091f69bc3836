#include "passes/cpu/narrow_integers.h"

#include <algorithm>

#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// Whether the low half of its result follows from the low halves of its operands.
bool wraps(const Op& op) {
  return (op.is(Add) || op.is(Sub) || op.is(Mul) || op.is(And) || op.is(Or) || op.is(Xor) ||
          op.is(Not) || op.is(Neg) || op.is(Select)) &&
         op.result()->type == kInt;
}

bool ignores_high_half(const Op& op) {
  if (op.is(And)) return op.operands[1]->is_constant && op.operands[1]->bits <= UINT32_MAX;
  return op.is(Cast) && is_integer(op.result()->type.scalar) &&
         byte_size(op.result()->type.scalar) <= 4;
}

/// Finds the values whose high half matters.
class Demand {
 public:
  explicit Demand(const Function& function) : is_whole_(function.value_count()) {
    walk(*function.body, [&](const Op& op) {
      if (wraps(op) || ignores_high_half(op)) return;
      for (const Value* used : op.controls()) need(used);
    });
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      need_sources_of(value);
    }
  }

  bool is_narrow(const Value* value) const { return value->type == kInt && !is_whole_[value->id]; }

 private:
  void need(const Value* value) {
    if (value->region == nullptr || is_whole_[value->id]) return;
    is_whole_[value->id] = true;
    pending_.push_back(value);
  }

  void need_sources_of(const Value* value) {
    const Op& op = value->producer != nullptr ? *value->producer : *value->region->owner;
    if (op.regions.empty()) {
      if (!wraps(op) || ignores_high_half(op)) return;
      for (const Value* used : op.operands) need(used);
      return;
    }
    const std::span<Value* const> peers =
        value->producer != nullptr ? op.results : value->region->carried();
    const std::size_t at = position_in(peers, value);
    if (at == peers.size()) return;
    need(op.results[at]);
    for (const Value* source : op.incoming(at)) need(source);
    for (const Region* region : op.regions) {
      if (op.is_loop()) need(region->carried()[at]);
    }
  }

  std::vector<bool> is_whole_;
  std::vector<const Value*> pending_;
};

/// A narrowed value stands as its widening, whose high half is then any.
class Narrower : public Rewriter {
 public:
  Narrower(Builder& builder, const Demand& demand)
      : Rewriter(builder), demand_(demand), is_narrowed_(builder.function.value_count()) {}

 private:
  void rewrite(const Op& op) override {
    if (!op.regions.empty()) return rewrite_control(op);
    const auto is_narrowed = [&](const Value* value) { return is_narrowed_[value->id]; };
    if (!wraps(op) || !demand_.is_narrow(op.result()) ||
        std::ranges::none_of(op.operands, is_narrowed)) {
      return copy(op);
    }
    Values operands = lookup(op.operands);
    for (Value*& operand : operands) {
      if (operand->type == kInt) operand = build.cast(operand, Scalar::Int32);
    }
    take(op.results, Values{build.apply(op.opcode, operands)});
  }

  void narrow(const Op& control, Values& values) {
    const std::span carried = std::span(values).last(control.results.size());
    for (std::size_t at = 0; at < carried.size(); ++at) {
      if (demand_.is_narrow(control.results[at]))
        carried[at] = build.cast(carried[at], Scalar::Int32);
    }
  }

  void take(std::span<Value* const> old, std::span<Value* const> fresh) {
    for (std::size_t at = 0; at < old.size(); ++at) {
      is_narrowed_[old[at]->id] = fresh[at]->type != old[at]->type;
      bind(old[at], is_narrowed_[old[at]->id] ? build.cast(fresh[at], kInt.scalar) : fresh[at]);
    }
  }

  void rewrite_control(const Op& op) {
    Values operands = lookup(op.operands);
    if (op.is_loop()) narrow(op, operands);
    const auto fill = [&](const Region& old, const Values& arguments) {
      take(old.arguments, arguments);
      Values yields = inline_region(old, lookup(old.arguments));
      if (!old.is_test()) narrow(op, yields);
      return yields;
    };
    take(op.results, rebuild_control(op, operands, fill));
  }

  const Demand& demand_;
  std::vector<bool> is_narrowed_;
};

}  // namespace

void narrow_integers(Function& function) {
  // Within a barrier region, the vectoriser narrows a branch's results by itself.
  const bool has_barriers = contains(*function.body, having(kProgramWide));
  const auto carries = [&](const Op& op) { return op.is_loop() || (has_barriers && op.is(If)); };
  const auto carries_int = [&](const Op& op) {
    return carries(op) && std::ranges::count(op.results, kInt, &Value::type) != 0;
  };
  if (!contains(*function.body, carries_int)) return;
  const Demand demand(function);
  const auto gains = [&](const Op& op) {
    return carries(op) && std::ranges::any_of(op.results, [&](const Value* each) {
             return demand.is_narrow(each);
           });
  };
  if (!contains(*function.body, gains)) return;
  Simplifier builder(function);
  Narrower(builder, demand).run();
}

}  // namespace lanewise::passes::cpu
