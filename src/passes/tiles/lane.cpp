#include "passes/tiles/lane.h"

#include "passes/tiles/block_facts.h"
#include "support/lists.h"

namespace lanewise::passes::tiles {

using namespace ir;
using enum Opcode;

Value* BlockArrays::allocate(Type block) {
  return build_.outer_array(LocalArray, block.scalar, block.lanes, "block");
}

Value* BlockArrays::find(const Value* block) const {
  const auto found = arrays_.find(block);
  return found != arrays_.end() ? found->second : nullptr;
}

Value* Lane::of(Value* value) {
  if (!is_block(value)) return scalars_.lookup(value);
  if (value->is_constant) return build_.function.constant(value->type.element(), value->bits);
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  Value* array = arrays_.find(value);
  Value* lane = array != nullptr ? build_.load(array, number()) : run(*value->producer);
  known_.emplace(value, lane);
  return lane;
}

Value* Lane::from_another_lane(const Op& op) {
  Position source;
  if (op.is(Rearrange)) {
    source = position_.in_source(build_, op);
  } else {
    const int lanes = op.operands[0]->type.lanes;
    Value* lane = build_.max(of(op.operands[1]), build_.integer(0));
    source = Position::of({{build_.min(lane, build_.integer(lanes - 1)), lanes}});
  }
  return Lane(scalars_, arrays_, build_, source).of(op.operands[0]);
}

Value* Lane::run(const Op& op) {
  if (moves_lanes(op)) return from_another_lane(op);
  Values operands = mapped(op.operands, [&](Value* operand) { return of(operand); });
  build_.location = op.location;
  if (op.is(Iota)) return build_.cast(number(), op.result()->type.scalar);
  if (op.is(Splat)) return operands[0];
  if (op.form() == Form::Access && op.indices().size() == 1 && !is_block(op.index())) {
    operands.back() = build_.add(operands.back(), number());
  }
  if (op.has(kAtomic | kReduces)) {
    // Later passes know these only as a thread's own code makes them, in a branch.
    Value* mask = std::exchange(operands[1], build_.boolean(true));
    const Types types(op.results.size(), operands[2]->type);
    const Values old = build_.branch(
        mask, [&] { return build_.append(op.opcode, operands, types)->results; },
        [&] { return Values(types.size(), operands[2]); });
    return old.empty() ? nullptr : old[0];
  }
  if (!op.results.empty()) {
    return build_.make(op.opcode, op.result()->type.element(), std::move(operands));
  }
  build_.append(op.opcode, std::move(operands));
  return nullptr;
}

}  // namespace lanewise::passes::tiles
