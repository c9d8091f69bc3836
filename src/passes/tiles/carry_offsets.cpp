#include "passes/tiles/carry_offsets.h"

#include <optional>
#include <utility>

#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/tiles/block_facts.h"

namespace lanewise::passes::tiles {
namespace {

using namespace ir;
using enum Opcode;

/// An `add` or `sub`, and the block of equal lanes that is its second operand.
using Step = std::pair<Opcode, Value*>;
using Steps = std::vector<Step>;

bool is_uniform(const Value* block) {
  return block->is_constant || made_by(block, Splat) != nullptr;
}

/// How an iteration gets from `carried` to `next`, if it only adds uniform integers.
std::optional<Steps> steps_between(const Value* carried, const Value* next) {
  if (!is_block(carried) || !is_integer(carried->type.scalar)) return std::nullopt;
  Steps steps;
  while (next != carried) {
    const Op* op = next->producer;
    if (op == nullptr || !(op->is(Add) || op->is(Sub))) return std::nullopt;
    const std::size_t amount = op->is(Add) && is_uniform(op->operands[0]) ? 0 : 1;
    if (!is_uniform(op->operands[amount])) return std::nullopt;
    steps.emplace_back(op->opcode, op->operands[amount]);
    next = op->operands[1 - amount];
  }
  return steps;
}

class OffsetCarrier : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    if (!op.is_loop()) return copy(op);
    const std::size_t count = op.results.size();
    const Values initial = lookup(op.initial());
    Values operands = lookup(op.operands);
    std::vector<std::optional<Steps>> steps;
    for (std::size_t at = 0; at < count; ++at) {
      steps.push_back(steps_between(op.body().carried()[at], op.body().yields[at]));
      if (steps[at]) std::span(operands).last(count)[at] = build.zero(initial[at]->type.element());
    }
    const auto as_blocks = [&](Values values) {
      const auto carried = std::span(values).last(count);
      for (std::size_t at = 0; at < count; ++at) {
        if (op.body().yields[at] == op.body().carried()[at]) carried[at] = initial[at];
        if (!steps[at] || steps[at]->empty()) continue;
        carried[at] = build.add(initial[at], build.splat(carried[at], initial[at]->type.lanes));
      }
      return values;
    };

    const auto fill = [&](const Region& old, const Values& arguments) {
      Values yields = inline_region(old, as_blocks(arguments));
      for (std::size_t at = 0; at < count && !old.is_test(); ++at) {
        if (steps[at]) yields[at] = advance(build.region->carried()[at], *steps[at]);
      }
      return yields;
    };
    bind(op.results, as_blocks(rebuild_control(op, operands, fill)));
  }

  Value* advance(Value* offset, const Steps& steps) {
    for (const auto& [opcode, uniform] : steps) {
      Value* amount = uniform->is_constant ? build.function.constant(offset->type, uniform->bits)
                                           : lookup(uniform->producer->operands[0]);
      offset = build.apply(opcode, {offset, amount});
    }
    return offset;
  }
};

}  // namespace

void carry_offsets(Function& function) {
  ir::Simplifier build(function);
  OffsetCarrier(build).run();
}

}  // namespace lanewise::passes::tiles
