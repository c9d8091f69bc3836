#include "front/int_flags.h"

#include <map>
#include <unordered_set>
#include <utility>

#include "front/marks.h"
#include "front/types.h"
#include "ir/builder.h"

namespace lanewise::front {

using namespace ir;

namespace {

class FlagCarrier {
 public:
  explicit FlagCarrier(Function& function) : build_(function) {
    find_roots(*function.body);
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      Op* op = value->producer;
      if (op == nullptr || !op->has(kPure) || !needed_.insert(op).second) continue;
      if (marked_facts(value) == kCarriedFlag) op->operands[0] = flag_beside(op->operands[0]);
      need(std::span(op->operands).first(is_mark(*op) ? 1 : op->operands.size()));
    }
    sweep(*function.body);
  }

 private:
  void need(std::span<Value* const> values) {
    pending_.insert(pending_.end(), values.begin(), values.end());
  }

  void find_roots(Region& region) {
    for (Op* op : std::exchange(region.ops, {})) {
      for (Region* inner : op->regions) find_roots(*inner);
      build_.region = &region;
      if (op->is(Opcode::Print)) print_whole_ints(*op);
      if (!op->has(kPure)) need(op->operands);
      // The simulator reports a division by zero, used or not.
      if (op->has(kDivides) || op->is(Opcode::Div)) need(op->results);
      region.ops.push_back(op);
    }
    need(region.yields);
  }

  void print_whole_ints(Op& print) {
    build_.location = print.location;
    for (Value*& value : print.operands) {
      if (!may_have_wrapped(value)) continue;
      if (value->type.scalar == Scalar::UInt32) value = convert(build_, value, kInt);
      if (value->type.scalar == Scalar::UInt64) require_fit(build_, value, Scalar::UInt64);
      need(build_.region->ops.back()->operands);
    }
  }

  /// `carried` is a result of a branch or loop, or an argument of a loop's region.
  Value* flag_beside(const Value* carried) {
    const bool is_result = carried->producer != nullptr;
    Op& control = is_result ? *carried->producer : *carried->region->owner;
    const auto row = [&] {
      return is_result ? std::span<Value* const>(control.results) : carried->region->carried();
    };
    const std::size_t at = position_in(row(), carried);
    const auto [place, is_new] = places_.try_emplace({&control, at}, control.results.size());
    if (is_new) add_flag(control, at);
    return row()[place->second];
  }

  void add_flag(Op& control, std::size_t at) {
    const auto pass = [&](Values& into, const Value* number) {
      into.push_back(is_int_flag(build_, number));
      pending_.push_back(into.back());
    };
    if (control.is_loop()) pass(control.operands, control.initial()[at]);
    for (Region* region : control.regions) {
      if (control.is_loop()) region->arguments.push_back(build_.function.new_value(kBool, region));
      if (!region->is_test()) pass(region->yields, region->yields[at]);
    }
    control.results.push_back(build_.function.new_value(kBool, control.body().parent));
    control.results.back()->producer = &control;
  }

  void sweep(Region& region) {
    std::erase_if(region.ops,
                  [&](const Op* op) { return op->has(kPure) && !needed_.contains(op); });
    for (Op* op : region.ops) {
      if (is_mark(*op)) op->operands.resize(1);
      for (Region* inner : op->regions) sweep(*inner);
    }
  }

  Builder build_;
  Values pending_;
  std::unordered_set<const Op*> needed_;
  std::map<std::pair<const Op*, std::size_t>, std::size_t> places_;
};

}  // namespace

void carry_int_flags(Function& function) {
  const auto may_be_int = [](const Op& op) { return is_mark(op) && maybe_int(op.result()); };
  if (contains(*function.body, may_be_int)) const FlagCarrier carrier(function);
}

}  // namespace lanewise::front
