#include "analysis/reductions.h"

#include <algorithm>
#include <unordered_set>

namespace lanewise::analysis {
namespace {

using namespace ir;
using enum Opcode;

/// Follows an accumulator forward. Every use of it must give its next state.
class Chain {
 public:
  std::optional<Opcode> combiner;
  std::vector<SumStep> steps;

  bool follow_loop(const Op& loop, std::size_t position) {
    const Region& body = loop.body();
    states_.insert(body.carried()[position]);
    return follow(body) && is_state(body.yields[position]) && count_states(body.yields) == 1;
  }

 private:
  bool is_state(const Value* value) const { return states_.contains(value); }
  std::ptrdiff_t count_states(std::span<Value* const> values) const {
    return std::ranges::count_if(values, [&](const Value* value) { return is_state(value); });
  }

  bool follow(const Region& region) {
    return std::ranges::all_of(region.ops, [&](const Op* op) { return follow(*op); });
  }

  bool follow(const Op& op) {
    const std::ptrdiff_t used = count_states(op.operands);
    if (op.is(If)) return used == 0 && follow_if(op);
    if (used == 0) {
      // An inner loop that is not handed the accumulator must not see it at all.
      return std::ranges::all_of(op.regions, [&](const Region* region) {
        return follow(*region) && count_states(region->yields) == 0;
      });
    }
    if (op.is(For)) return used == 1 && follow_inner_loop(op);
    if (op.results.size() != 1 || !op.regions.empty()) return false;
    const bool is_step =
        op.is(Select) ? used == 2 && !is_state(op.operands[0]) : used == 1 && combines(op);
    states_.insert(op.result());
    return is_step;
  }

  bool follow_if(const Op& op) {
    if (!follow(*op.regions[0]) || !follow(*op.regions[1])) return false;
    for (std::size_t at = 0; at < op.results.size(); ++at) {
      const bool passes = is_state(op.regions[0]->yields[at]);
      if (passes != is_state(op.regions[1]->yields[at])) return false;
      if (passes) states_.insert(op.results[at]);
    }
    return true;
  }

  bool follow_inner_loop(const Op& loop) {
    for (std::size_t at = 0; at < loop.results.size(); ++at) {
      if (!is_state(loop.initial()[at])) continue;
      states_.insert(loop.results[at]);
      return follow_loop(loop, at);
    }
    return false;
  }

  bool combines(const Op& op) {
    Opcode kind = op.opcode;
    if (op.is(Sub) || op.is(MulAdd)) {
      if (!is_state(op.operands[op.is(Sub) ? 0 : 2])) return false;
      kind = Add;
    } else if (op.form() != Form::Binary || !op.has(kCommutes)) {
      return false;
    }
    if (op.is(Add) || op.is(Sub)) steps.push_back({&op, is_state(op.operands[0]) ? 0 : 1});
    if (!combiner) combiner = kind;
    return combiner == kind;
  }

  std::unordered_set<const Value*> states_;
};

}  // namespace

std::optional<Opcode> find_reduction(const Op& loop, std::size_t position, MathMode math) {
  Chain chain;
  const Type type = loop.results[position]->type;
  if (type.is_vector() || !chain.follow_loop(loop, position)) return std::nullopt;
  const bool rounds = is_float(type.scalar) && chain.combiner != Min && chain.combiner != Max;
  if (rounds && (math == MathMode::Strict || chain.combiner != Add)) return std::nullopt;
  return chain.combiner;
}

std::vector<SumStep> find_steps_of_sum(const Op& loop, std::size_t position) {
  Chain chain;
  const bool is_sum = is_float(loop.results[position]->type.scalar) &&
                      chain.follow_loop(loop, position) && chain.combiner == Add;
  return is_sum ? chain.steps : std::vector<SumStep>{};
}

}  // namespace lanewise::analysis
