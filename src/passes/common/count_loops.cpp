#include "passes/common/count_loops.h"

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/trip_count.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using enum Opcode;

/// With a longer step, a counter could wrap within a lifetime.
constexpr std::int64_t kMaxStep = std::int64_t{1} << 24;

/// What each iteration adds to a carried integer, or null.
Value* increment(const Op& loop, std::size_t position) {
  const Region& body = loop.body();
  const Value* argument = body.carried()[position];
  const Op* sum = made_by(body.yields[position], Add);
  if (sum == nullptr || argument->type != kInt) return nullptr;
  for (const std::size_t side : {0, 1}) {
    Value* other = sum->operands[1 - side];
    if (sum->operands[side] == argument && !is_defined_in(other, body)) return other;
  }
  return nullptr;
}

/// 1 or -1 for a step that is a modest constant or a multiple of the grid's size; otherwise 0.
int direction(const Value* step) {
  const std::int64_t factor = constant_integer(step).value_or(multiple_of_grid(step));
  if (factor == 0 || factor > kMaxStep || factor < -kMaxStep) return 0;
  return factor > 0 ? 1 : -1;
}

class WhileCounter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    if (op.is(While) && (convert(op, 1) || convert(op, -1))) return;
    copy(op);
  }

  /// It must not wrap, since the greatest int is a usual way to say that there is no limit.
  Value* just_past(Value* limit, int direction) {
    Value* inner = direction > 0 ? build.min(limit, build.integer(INT64_MAX - 1))
                                 : build.max(limit, build.integer(INT64_MIN + 1));
    return build.add(inner, build.integer(direction));
  }

  bool convert(const Op& loop, int wanted_direction) {
    const Region& test = *loop.regions[0];
    const Op* compare = test.yields[0]->producer;
    if (test.ops.size() != 1 || compare != test.ops[0] || !(compare->is(Lt) || compare->is(Le))) {
      return false;
    }
    const std::size_t side = wanted_direction > 0 ? 0 : 1;
    const std::size_t position = position_in(test.arguments, compare->operands[side]);
    Value* limit = compare->operands[1 - side];
    if (position == test.arguments.size() || limit->region == &test) return false;
    Value* step = increment(loop, position);
    if (step == nullptr || direction(step) != wanted_direction) return false;

    const Values initial = lookup(loop.operands);
    Value* stop = compare->is(Le) ? just_past(lookup(limit), wanted_direction) : lookup(limit);
    const auto body = [&](Value*, const Values& carried) {
      return inline_region(loop.body(), carried);
    };
    bind(loop.results, build.for_loop(initial[position], stop, lookup(step), initial, body));
    return true;
  }
};

class InductionSolver : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    if (!op.is(For) || direction(op.step()) == 0) return copy(op);
    Value* start = lookup(op.start());
    Value* step = lookup(op.step());
    const Values initial = lookup(op.initial());
    // The carried values, with each counter as it stands after that many iterations.
    const auto solve = [&](Values carried, Value* iterations, Value* index) {
      for (std::size_t at = 0; at < carried.size(); ++at) {
        Value* amount = increment(op, at);
        if (amount == nullptr) continue;
        const bool is_index = index != nullptr && initial[at] == start && lookup(amount) == step;
        carried[at] =
            is_index ? index : build.add(initial[at], build.mul(iterations, lookup(amount)));
      }
      return carried;
    };
    const auto body = [&](Value* index, const Values& carried) {
      Value* iterations = build.floor_div(build.sub(index, start), step);
      return inline_iteration(op, index, solve(carried, iterations, index));
    };
    Value* stop = lookup(op.stop());
    const Values results = build.for_loop(start, stop, step, initial, body, op.loop_kind());
    bind(op.results, solve(results, trip_count(build, start, stop, step), nullptr));
  }
};

}  // namespace

void count_loops(Function& function) {
  ir::Simplifier first(function);
  WhileCounter(first).run();
  ir::Simplifier second(function);
  InductionSolver(second).run();
}

}  // namespace lanewise::passes::inline common
