#include "passes/common/lower_exits.h"

#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/flatten_branches.h"
#include "passes/common/trip_count.h"
#include "support/lists.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using enum Opcode;

using Ops = std::span<Op* const>;

/// Nested guards let ranges and masks build on each other, but every later pass recurses into them.
constexpr int kMostNestedGuards = 32;

bool is_exit(const Op& op) {
  return op.is(Exit);
}

/// The first of the ops, as many as may share one nest of guards.
Ops first_nest(Ops ops) {
  int guards = 0;
  for (std::size_t at = 0; at < ops.size(); ++at) {
    if (contains(*ops[at], is_exit) && ++guards > kMostNestedGuards) return ops.first(at);
  }
  return ops;
}

/// The results that cannot be computed again.
Values impure_results(Ops ops) {
  Values results;
  for (const Op* op : ops) {
    if (op->has(kPure) || op->form() == Form::Array) continue;
    results.insert(results.end(), op->results.begin(), op->results.end());
  }
  return results;
}

/// Each `lower` gives the values of the old region or op, and then whether the thread has exited.
class ExitLowering : public Rewriter {
 public:
  using Rewriter::Rewriter;

  LoweredExits lower_function() {
    const Region& old = build.begin_body();
    build.location = old.ops.front()->location;
    lowered_.returned = build.array(LocalArray, Scalar::Bool, 1);
    build.store(lowered_.returned, build.integer(0), build.boolean(false));
    // Arrays stay in the outermost region, ahead of any guard.
    for (const Op* op : old.ops) {
      if (op->form() == Form::Array) copy(*op);
    }
    lower_region(old, {});
    return std::move(lowered_);
  }

 private:
  Values lower_region(const Region& region, std::span<Value* const> arguments) {
    bind(region.arguments, arguments);
    Ops rest = region.ops;
    Value* exited = build.boolean(false);
    while (true) {
      const Ops nest = first_nest(rest);
      rest = rest.subspan(nest.size());
      if (rest.empty()) return lower_unless(exited, nest, region.yields);
      const Values kept = impure_results(nest);
      Values results = lower_unless(exited, nest, kept);
      exited = results.back();
      results.pop_back();
      bind(kept, results);
      // Arithmetic is repeated for the next nest, so that it is still seen to be uniform or affine.
      copy_if(nest, having(kPure));
    }
  }

  Values lower_unless(Value* exited, Ops ops, const Values& outputs) {
    const auto go_on = [&] { return lower_ops(ops, outputs); };
    return choose(build.bit_not(exited), go_on, [&] { return after_exit(outputs); }, true);
  }

  Values lower_ops(Ops ops, const Values& outputs) {
    for (std::size_t at = 0; at < ops.size(); ++at) {
      const Op& op = *ops[at];
      build.location = op.location;
      if (op.is(Exit)) {
        build.store(lowered_.returned, build.integer(0), build.boolean(true));
        return after_exit(outputs);
      }
      if (!contains(op, is_exit)) {
        if (op.form() != Form::Array) copy(op);
        continue;
      }
      Values results = op.is(If) ? lower_if(op) : op.is(For) ? lower_for(op) : lower_while(op);
      Value* exited = results.back();
      results.pop_back();
      bind(op.results, results);
      return lower_unless(exited, ops.subspan(at + 1), outputs);
    }
    return chained(lookup(outputs), {build.boolean(false)});
  }

  /// Nothing will use the values.
  Values after_exit(const Values& outputs) {
    Values yields;
    for (const Value* output : outputs) yields.push_back(build.zero(output->type));
    yields.push_back(build.boolean(true));
    return yields;
  }

  Values choose(Value* condition, const Builder::Branch& if_true, const Builder::Branch& if_false,
                bool is_guard) {
    Values results = build.branch(condition, if_true, if_false);
    if (condition->is_constant) return results;
    const Op& branch = *build.region->ops.back();
    if (is_guard) lowered_.guards.insert(&branch);
    return select_outer_results(build, branch);
  }

  Values lower_if(const Op& op) {
    const auto if_true = [&] { return lower_region(*op.regions[0], {}); };
    const auto if_false = [&] { return lower_region(*op.regions[1], {}); };
    return choose(lookup(op.operands[0]), if_true, if_false, false);
  }

  /// Carries the iterations left, the index, the old values, and the flag.
  Values lower_for(const Op& op) {
    Value* step = lookup(op.step());
    Values initial = lookup(op.operands);
    Value* start = initial[0];
    initial.erase(initial.begin());
    initial[0] = trip_count(build, start, lookup(op.stop()), step);
    initial[1] = start;
    initial.push_back(build.boolean(false));
    const auto test = [&](const Values& carried) {
      return build.bit_and(build.less(build.integer(0), carried[0]), build.bit_not(carried.back()));
    };
    const auto body = [&](const Values& carried) {
      Values next = lower_region(op.body(), std::span(carried).subspan(1, carried.size() - 2));
      next.insert(next.begin(),
                  {build.sub(carried[0], build.integer(1)), build.add(carried[1], step)});
      return next;
    };
    const Values results = build.while_loop(initial, test, body);
    return {results.begin() + 2, results.end()};
  }

  Values lower_while(const Op& op) {
    ensure(!contains(*op.regions[0], is_exit), "a loop's test holds an exit");
    Values initial = lookup(op.operands);
    initial.push_back(build.boolean(false));
    const auto old_values = [](const Values& carried) {
      return std::span(carried).first(carried.size() - 1);
    };
    const auto test = [&](const Values& carried) {
      const auto goes_on = [&] { return inline_region(*op.regions[0], old_values(carried)); };
      const auto stops = [&] { return Values{build.boolean(false)}; };
      return choose(build.bit_not(carried.back()), goes_on, stops, true)[0];
    };
    const auto body = [&](const Values& carried) {
      return lower_region(op.body(), old_values(carried));
    };
    return build.while_loop(initial, test, body);
  }

  LoweredExits lowered_;
};

}  // namespace

LoweredExits lower_exits(Function& function) {
  if (!contains(*function.body, is_exit)) return {};
  ir::Simplifier builder(function);
  return ExitLowering(builder).lower_function();
}

}  // namespace lanewise::passes::inline common
