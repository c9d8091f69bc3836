#include "front/control.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "ir/constant.h"

namespace lanewise::front {

using namespace ir;

namespace {

using enum Opcode;

constexpr int kMaxSpeculatedCost = 8;

/// The simulator reports a division by zero, so one that the user guarded must stay guarded.
bool may_divide_by_zero(const Op& op) {
  const bool divides = op.is(Div) || op.has(kDivides);
  return divides && !(op.operands[1]->is_constant && op.operands[1]->bits != 0);
}

bool can_speculate(const Region& region) {
  int cost = 0;
  for (const Op* op : region.ops) {
    if (!op->has(kPure) || may_divide_by_zero(*op) || op->result()->type.is_vector()) return false;
    if (!is_mark(*op)) cost += info(op->opcode).cost;
  }
  return cost <= kMaxSpeculatedCost;
}

/// Whether `region` does unsigned arithmetic on one of `copies`, which it adds to as it goes.
bool computes_on(const Region& region, std::unordered_set<const Value*>& copies) {
  const auto is_copy = [&](const Value* value) { return copies.contains(value); };
  for (const Op* op : region.ops) {
    for (std::size_t at = 0; op->is_loop() && at < op->results.size(); ++at) {
      if (!is_copy(op->initial()[at])) continue;
      copies.insert(op->results[at]);
      for (const Region* inner : op->regions) copies.insert(inner->carried()[at]);
    }
    for (const Region* inner : op->regions) {
      if (computes_on(*inner, copies)) return true;
      for (std::size_t at = 0; at < std::min(inner->yields.size(), op->results.size()); ++at) {
        if (is_copy(inner->yields[at])) copies.insert(op->results[at]);
      }
    }
    if (!op->has(kPure) || std::ranges::none_of(op->operands, is_copy)) continue;
    if (!is_unsigned(op->result()->type.scalar)) continue;
    if (!op->is(Cast) && !op->is(Select)) return true;
    copies.insert(op->result());
  }
  return false;
}

/// If the loop computes on the value that it carries at `at`, makes that unsigned on every path.
bool settle_as_unsigned(Builder& build, Op& loop, std::size_t at) {
  std::unordered_set<const Value*> copies;
  for (const Region* region : loop.regions) copies.insert(region->carried()[at]);
  const auto computes = [&](const Region* region) { return computes_on(*region, copies); };
  if (std::ranges::none_of(loop.regions, computes)) return false;
  for (const Region* region : loop.regions) {
    for (Op* op : region->ops) {
      if (!is_mark(*op) || op->numbers[0] != kCarriedFlag) continue;
      if (op->operands[0] != region->carried()[at]) continue;
      op->operands[0] = build.boolean(false);
      op->numbers[0] = 0;
    }
  }
  return true;
}

}  // namespace

Branch::Branch(Builder& build, Value* condition)
    : build_(build), op_(build.begin_control(If, {condition})) {}

void Branch::enter(int side) {
  build_.region = op_->regions.at(side);
}

void Branch::abandon() {
  build_.region = op_->body().parent;
  build_.location = op_->location;
}

void Branch::close(bool speculate) {
  is_flat_ = std::ranges::all_of(op_->regions, [&](const Region* side) {
    return side->ops.empty() || (speculate && can_speculate(*side));
  });
  if (!is_flat_) {
    build_.end_control(op_);
    return;
  }
  abandon();
  for (const Region* side : op_->regions) {
    for (Op* op : side->ops) {
      op->result()->region = build_.region;
      build_.region->ops.push_back(op);
    }
  }
}

Value* Branch::join(Value* if_true, Value* if_false) {
  if (if_true == if_false) return if_true;
  Value* first = if_true != nullptr ? if_true : if_false;
  Value* last = if_false != nullptr ? if_false : if_true;
  if (first == last && (first->region == nullptr || first->region->owner != op_)) return first;
  const std::optional<Paths> paths = Paths(first).join(Paths(last));
  if (!paths) throw InternalError("the sides of a branch yield unlike values");
  Value*& result = joined_[{if_true, if_false}];
  if (result == nullptr) {
    const bool both_constant =
        if_true != nullptr && if_false != nullptr && if_true->is_constant && if_false->is_constant;
    result = is_flat_ || both_constant ? select(if_true, if_false, *paths)
                                       : add_result(if_true, if_false, *paths);
  }
  return result;
}

Value* Branch::select(Value* if_true, Value* if_false, const Paths& paths) {
  Value* condition = op_->operands[0];
  if (paths.type() == kBool) {
    if_true = paths.pack(build_, if_true);
    if_false = paths.pack(build_, if_false);
    if (if_true == if_false) return if_true;
    if (is_true(if_true))
      return is_false(if_false) ? condition : build_.bit_or(condition, if_false);
    if (is_false(if_false)) return build_.bit_and(condition, if_true);
    if (is_false(if_true)) {
      Value* opposite = build_.bit_not(condition);
      return is_true(if_false) ? opposite : build_.bit_and(opposite, if_false);
    }
  }
  return select_exactly(build_, paths, condition, if_true, if_false);
}

Value* Branch::add_result(Value* if_true, Value* if_false, const Paths& paths) {
  for (const int side : {0, 1}) {
    Region* region = op_->regions[side];
    // Nothing may follow an exit, and nothing sees what such a side yields.
    const bool exits = !region->ops.empty() && region->ops.back()->is(Exit);
    Value* value = side == 0 ? if_true : if_false;
    enter(side);
    region->yields.push_back(paths.pack(build_, exits ? nullptr : value));
  }
  build_.region = op_->body().parent;
  Value* result = build_.function.new_value(paths.carrier(), build_.region);
  result->producer = op_;
  op_->results.push_back(result);
  return paths.unpack(build_, result);
}

Loop::Loop(Builder& build, Values range, std::vector<Paths> carried)
    : build_(build), carried_(std::move(carried)) {
  const Opcode opcode = range.empty() ? While : For;
  // These give the regions their arguments. `close` puts the initial values in their place.
  for (const Paths& paths : carried_) range.push_back(build.zero(paths.carrier()));
  op_ = build.begin_control(opcode, std::move(range));
}

Values Loop::enter_test() {
  build_.region = op_->regions.front();
  return unpack(build_.region->arguments);
}

Values Loop::enter_body() {
  build_.region = &op_->body();
  return unpack(build_.region->arguments);
}

void Loop::continue_if(Value* condition) {
  op_->regions.front()->yields = {condition};
}

void Loop::abandon() {
  build_.region = op_->body().parent;
  build_.location = op_->location;
}

Values Loop::pack(const Values& values) {
  ensure(values.size() == carried_.size(), "a loop carries another number of values");
  Values packed;
  for (std::size_t index = 0; index < values.size(); ++index) {
    packed.push_back(carried_[index].pack(build_, values[index]));
  }
  return packed;
}

Values Loop::unpack(Values values) {
  const std::span carried = std::span(values).last(carried_.size());
  for (std::size_t index = 0; index < carried.size(); ++index) {
    carried[index] = carried_[index].unpack(build_, carried[index]);
  }
  return values;
}

Values Loop::close(const Values& initial, const Values& next) {
  build_.location = op_->location;
  build_.region = &op_->body();
  op_->body().yields = pack(next);
  abandon();
  std::ranges::copy_backward(pack(initial), op_->operands.end());
  Values results = build_.end_control(op_);
  for (std::size_t at = 0; at < results.size(); ++at) {
    if (carried_[at].may_be_int() && settle_as_unsigned(build_, *op_, at)) continue;
    results[at] = carried_[at].unpack(build_, results[at]);
  }
  return results;
}

std::vector<std::size_t> Loop::behind(const Value* value, const std::vector<const Loop*>& loops) {
  std::set<std::size_t> found;
  std::unordered_set<const Value*> seen;
  std::vector<const Value*> pending{value};
  while (!pending.empty()) {
    const Value* current = pending.back();
    pending.pop_back();
    if (current->is_constant || !seen.insert(current).second) continue;
    if (const Op* op = current->producer) {
      if (!is_elementwise(op->opcode) && !op->is(If)) return {};
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
      for (const Region* side : op->regions) {
        pending.insert(pending.end(), side->yields.begin(), side->yields.end());
      }
      continue;
    }
    const auto loop = std::ranges::find_if(loops, [&](const Loop* each) {
      return current->region != nullptr && current->region->owner == each->op_;
    });
    if (loop == loops.end()) return {};
    found.insert(static_cast<std::size_t>(loop - loops.begin()));
  }
  return {found.begin(), found.end()};
}

}  // namespace lanewise::front
