#include "passes/tiles/lane_loop.h"

#include <utility>

#include "support/lists.h"

namespace lanewise::passes::tiles {
namespace {

using namespace ir;
using enum Opcode;

/// One iteration of a lane loop.
class Lane {
 public:
  Lane(Builder& build, const Rewriter& scalars, const BlockArrays& arrays, Value* index)
      : build_(build), scalars_(scalars), arrays_(arrays), index_(index) {}

  /// This lane of a block, which is computed again unless it was kept. A scalar is in every lane.
  Value* of(Value* value) {
    if (!is_block(value)) return scalars_.lookup(value);
    if (value->is_constant) return build_.function.constant(value->type.element(), value->bits);
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    Value* array = arrays_.find(value);
    Value* lane = array != nullptr ? build_.load(array, index_) : run(*value->producer);
    known_.emplace(value, lane);
    return lane;
  }

  /// Null if the op has no result.
  Value* run(const Op& op) {
    Values operands = mapped(op.operands, [&](Value* operand) { return of(operand); });
    build_.location = op.location;
    if (op.is(Iota)) return build_.cast(index_, op.result()->type.scalar);
    if (op.is(Splat)) return operands[0];
    if (op.form() == Form::Access && op.indices().size() == 1 && !is_block(op.index())) {
      operands.back() = build_.add(operands.back(), index_);
    }
    if (!op.results.empty()) {
      return build_.make(op.opcode, op.result()->type.element(), std::move(operands));
    }
    build_.append(op.opcode, std::move(operands));
    return nullptr;
  }

 private:
  Builder& build_;
  const Rewriter& scalars_;
  const BlockArrays& arrays_;
  Value* index_;
  std::unordered_map<const Value*, Value*> known_;
};

std::unordered_map<const Value*, int> uses_within(const LaneLoop& loop) {
  std::unordered_map<const Value*, int> uses;
  for (const auto& [position, op] : loop.ops) {
    for (const Value* operand : op->operands) ++uses[operand];
  }
  for (const BlockCopy& copy : loop.copies) ++uses[copy.block];
  return uses;
}

}  // namespace

Value* BlockArrays::allocate(Type block) {
  return build_.outer_array(LocalArray, block.scalar, block.lanes, "block");
}

Value* BlockArrays::find(const Value* block) const {
  const auto found = arrays_.find(block);
  return found != arrays_.end() ? found->second : nullptr;
}

void build_lane_loop(const LaneLoop& loop, const BlockFacts& facts, BlockArrays& arrays,
                     Builder& build, Rewriter& scalars) {
  Values reductions;
  Values identities;
  for (const auto& [position, op] : loop.ops) {
    build.location = op->location;
    if (op->form() != Form::BlockReduction) continue;
    reductions.push_back(op->result());
    identities.push_back(build.identity(combiner(op->opcode), op->result()->type));
  }
  auto uses = uses_within(loop);

  const auto iteration = [&](Value* index, const Values& carried) {
    Lane lane(build, scalars, arrays, index);
    Values totals;
    for (const auto& [position, op] : loop.ops) {
      if (op->form() == Form::BlockReduction) {
        Value* element = lane.of(op->operands[0]);
        build.location = op->location;
        totals.push_back(build.apply(combiner(op->opcode), {carried[totals.size()], element}));
      } else if (op->results.empty()) {
        lane.run(*op);
      } else {
        Value* block = op->result();
        Value* element = lane.of(block);
        if (facts.is_cheap(block) || uses[block] == facts.uses(block).count) continue;
        arrays.assign(block, arrays.allocate(block->type));
        build.store(arrays.find(block), index, element);
      }
    }
    for (const BlockCopy& copy : loop.copies) lane.of(copy.block);
    for (const BlockCopy& copy : loop.copies) build.store(copy.array, index, lane.of(copy.block));
    return totals;
  };
  const LoopKind kind = loop.independent ? LoopKind::Independent : LoopKind::Sequential;
  scalars.bind(reductions, build.for_loop(build.integer(0), build.integer(loop.length),
                                          build.integer(1), identities, iteration, kind));
}

}  // namespace lanewise::passes::tiles
