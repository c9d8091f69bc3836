#include "passes/common/make_control_uniform.h"

#include <algorithm>

#include "analysis/uniformity.h"
#include "ir/failure.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/insert_checks.h"
#include "passes/common/lower_exits.h"
#include "passes/common/meet_lanes.h"
#include "passes/common/trip_count.h"
#include "support/lists.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using analysis::synchronizes;
using enum Opcode;

/// Which threads the code in hand is meant for.
struct Predicate {
  Value* active = nullptr;  ///< Null for every thread.
  /// The latest op that may have idled a thread which has not returned. Null if there is none.
  const Op* parting = nullptr;
  bool whole_groups = true;  ///< Whether the lanes of each SIMD group are all active or all idle.
};

class Unifier : public Rewriter {
 public:
  Unifier(Builder& builder, int thread_count, LoweredExits exits, Sites* sites, SimdGroups groups)
      : Rewriter(builder),
        groups_(groups),
        uniformity_(analysis::Uniformity::across_barriers(builder.function,
                                                          groups != SimdGroups::Vectorized)),
        in_group_(analysis::Uniformity::among_lanes(builder.function)),
        thread_count_(thread_count),
        exits_(std::move(exits)),
        sites_(sites) {}

  void unify_function() { unify(build.begin_body(), {}, {}); }

 private:
  Values unify(const Region& region, std::span<Value* const> arguments, Predicate predicate) {
    bind(region.arguments, arguments);
    std::span<Op* const> rest = region.ops;
    while (true) {
      const auto next = std::ranges::find_if(rest, [&](const Op* op) { return meets(*op); });
      copy_under(predicate, {rest.begin(), next});
      if (next == rest.end()) return lookup(region.yields);
      build.location = (*next)->location;
      bind((*next)->results, unify_op(**next, predicate));
      rest = {next + 1, rest.end()};
    }
  }

  bool meets(const Op& op) const {
    return groups_ == SimdGroups::Vectorized ? synchronizes(op) : analysis::holds_meeting(op);
  }

  /// Whether each SIMD group may go its own way through the op.
  bool is_within_groups(const Op& op) const {
    return groups_ == SimdGroups::Apart && !synchronizes(op);
  }

  /// Whether the lanes that reach an `if` or loop stay together in it.
  bool keeps_groups_whole(const Op& op, Predicate predicate) const {
    return predicate.whole_groups && !in_group_.diverges(op);
  }

  LaneMeeting lanes(Predicate predicate) const {
    return {build, predicate.active, predicate.whole_groups};
  }

  /// Arithmetic stays outside the `if` where it can, so that it is still seen to be uniform or
  /// affine after the next barrier.
  void copy_under(Predicate predicate, std::span<Op* const> ops) {
    Region* const outer = build.region;
    Op* guard = predicate.active != nullptr ? build.begin_control(If, {predicate.active}) : nullptr;
    Region* const inner = guard != nullptr ? guard->regions[0] : outer;
    Values escaping;
    for (const Op* op : ops) {
      const Values operands = lookup(op->operands);
      const bool free = op->has(kPure) && !analysis::needs_lock_step(*op) &&
                        std::ranges::find(operands, inner, &Value::region) == operands.end();
      build.region = free ? outer : inner;
      build.location = op->location;
      copy(*op, operands);
      for (Value* result : op->results) {
        if (lookup(result)->region == inner) escaping.push_back(result);
      }
    }
    if (guard == nullptr) return;
    inner->yields = lookup(escaping);
    guard->regions[1]->yields = zeros(escaping);
    bind(escaping, build.end_control(guard));
  }

  Values zeros(const Values& like) {
    return mapped(like, [&](const Value* value) { return build.zero(value->type); });
  }

  Values unify_op(const Op& op, Predicate predicate) {
    if (op.has(kProgramWide)) return meet(op, predicate);
    if (op.regions.empty()) return meet_lanes(op, predicate);
    if (uniformity_.diverges(op) && !(is_within_groups(op) && keeps_groups_whole(op, predicate))) {
      if (op.is(If)) return take_both_branches(op, predicate);
      return op.is(For) ? repeat_for(op, predicate) : repeat_while(op, predicate);
    }
    if (op.is(If) || predicate.active == nullptr) return keep_control(op, predicate);
    // A loop that no thread was meant to enter may have any length.
    const auto run_loop = [&] { return keep_control(op, predicate); };
    return build.branch(any_active(op, predicate), run_loop, [&] { return zeros(op.results); });
  }

  Values meet_lanes(const Op& op, Predicate predicate) {
    // The lanes of a whole group hold the same numbers, and any lane holds a uniform one.
    const auto is_agreed = [&](const Value* operand) {
      return !uniformity_.varies(operand) || (predicate.whole_groups && !in_group_.varies(operand));
    };
    return lanes(predicate).rebuild(op, lookup(op.operands), mapped(op.operands, is_agreed));
  }

  Values keep_control(const Op& op, Predicate predicate) {
    return rebuild_control(op, lookup(op.operands), [&](const Region& old, const Values& given) {
      return unify(old, given, predicate);
    });
  }

  Values meet(const Op& op, Predicate predicate) {
    if (predicate.parting != nullptr && sites_ != nullptr) check_attendance(predicate);
    Values operands = lookup(op.operands);
    if (predicate.active != nullptr && !operands.empty()) {
      Value* absent = build.identity(combiner(op.opcode), operands[0]->type);
      operands[0] = build.select(predicate.active, operands[0], absent);
    }
    return build.append(op.opcode, operands, types_of(op.results))->results;
  }

  Value* count_threads(Value* flag) {
    Value* count = build.append(GroupSum, {build.cast(flag, Scalar::Int32)}, {kInt32})->result();
    return build.cast(count, Scalar::Int64);
  }

  /// Of the threads that go through `control` together.
  Value* any_active(const Op& control, Predicate predicate) {
    if (is_within_groups(control)) return lanes(predicate).any_active();
    return build.not_equal(count_threads(predicate.active), build.integer(0));
  }

  void check_attendance(Predicate predicate) {
    Value* zero = build.integer(0);
    Value* arrived = count_threads(predicate.active);
    Value* live = build.integer(thread_count_);
    if (exits_.returned != nullptr) {
      live = build.sub(live, count_threads(build.load(lookup(exits_.returned), zero)));
    }
    Value* agreed = build.bit_or(build.equal(arrived, zero), build.equal(arrived, live));
    const Site site{.kind = SiteKind::PartialBarrier, .text = describe_parting(*predicate.parting)};
    append_check(build, Check, {agreed, arrived, live}, zero, site, *sites_);
  }

  Value* narrow(Predicate predicate, Value* condition) {
    return predicate.active != nullptr ? build.bit_and(predicate.active, condition) : condition;
  }

  /// `chosen` is the part of `predicate` for which `condition` holds.
  Values blend(Predicate predicate, Predicate chosen, Value* condition, Values if_true,
               std::span<Value* const> if_false) {
    Value* group_condition = nullptr;
    for (std::size_t at = 0; at < if_true.size(); ++at) {
      if (if_true[at]->type.is_matrix() && groups_ != SimdGroups::Vectorized) {
        if (group_condition == nullptr) group_condition = lanes(chosen).any_active();
        if_true[at] = build.select(group_condition, if_true[at], if_false[at]);
        continue;
      }
      const auto choose = [&] {
        return Values{build.select(condition, if_true[at], if_false[at])};
      };
      // Idle lanes have no say in the choice between two matrices.
      const bool guarded = if_true[at]->type.is_matrix() && predicate.active != nullptr;
      Value* chooses = guarded ? predicate.active : build.boolean(true);
      if_true[at] = build.branch(chooses, choose, [&] { return zeros({if_true[at]}); })[0];
    }
    return if_true;
  }

  Values take_both_branches(const Op& op, Predicate predicate) {
    Value* condition = lookup(op.operands[0]);
    const Op* parting = exits_.guards.contains(&op) ? predicate.parting : &op;
    const bool whole = keeps_groups_whole(op, predicate);
    const std::array<Predicate, 2> predicates{
        {{narrow(predicate, condition), parting, whole},
         {narrow(predicate, build.bit_not(condition)), &op, whole}}};
    // Threads that leave by the second region must have left before the first one's barrier.
    const std::size_t first = contains(*op.regions[1], having(kProgramWide)) ? 0 : 1;
    std::array<Values, 2> yields;
    for (const std::size_t at : {first, 1 - first}) {
      yields.at(at) = unify(*op.regions[at], {}, predicates.at(at));
    }
    return blend(predicate, predicates[0], condition, yields[0], yields[1]);
  }

  /// Loops while any thread is active. `test` and `body` take the carried values and the threads
  /// that they are meant for.
  template <typename Test, typename Body>
  Values repeat(const Op& loop, Predicate predicate, Values initial, const Test& test,
                const Body& body) {
    initial.push_back(narrow(predicate, test(initial, predicate)));
    const bool whole = keeps_groups_whole(loop, predicate);
    const auto goes_on = [&](const Values& carried) {
      return any_active(loop, {carried.back(), &loop, whole});
    };
    const auto iterate = [&](Values carried) {
      const Predicate looping{carried.back(), &loop, whole};
      carried.pop_back();
      Values next = body(carried, looping);
      next = blend(predicate, looping, looping.active, next, carried);
      next.push_back(narrow(looping, test(next, looping)));
      return next;
    };
    Values results = build.while_loop(initial, goes_on, iterate);
    results.pop_back();
    return results;
  }

  Values repeat_while(const Op& op, Predicate predicate) {
    const auto test = [&](const Values& carried, Predicate testing) {
      return unify(*op.regions[0], carried, testing)[0];
    };
    const auto body = [&](const Values& carried, Predicate looping) {
      return unify(op.body(), carried, looping);
    };
    return repeat(op, predicate, lookup(op.operands), test, body);
  }

  /// Carries the iterations left, the index, and the old values.
  Values repeat_for(const Op& op, Predicate predicate) {
    Value* start = lookup(op.start());
    Value* step = lookup(op.step());
    Values initial = lookup(op.initial());
    initial.insert(initial.begin(), {trip_count(build, start, lookup(op.stop()), step), start});
    const auto test = [&](const Values& carried, Predicate) {
      return build.less(build.integer(0), carried[0]);
    };
    const auto body = [&](const Values& carried, Predicate looping) {
      Values next = unify(op.body(), std::span(carried).subspan(1), looping);
      next.insert(next.begin(),
                  {build.sub(carried[0], build.integer(1)), build.add(carried[1], step)});
      return next;
    };
    const Values results = repeat(op, predicate, initial, test, body);
    return {results.begin() + 2, results.end()};
  }

  SimdGroups groups_;
  analysis::Uniformity uniformity_;
  analysis::Uniformity in_group_;
  int thread_count_;
  LoweredExits exits_;
  Sites* sites_;  ///< Null if idle threads may pass a barrier.
};

}  // namespace

void make_control_uniform(Function& function, int thread_count, Sites& sites, SimdGroups groups) {
  LoweredExits exits = lower_exits(function);
  const bool lanes_meet =
      groups != SimdGroups::Vectorized && contains(*function.body, analysis::needs_lock_step);
  if (!lanes_meet && !contains(*function.body, having(kProgramWide))) return;
  ir::Simplifier builder(function);
  Unifier(builder, thread_count, std::move(exits), &sites, groups).unify_function();
}

void bring_all_threads_to_barriers(Function& function) {
  Builder builder(function);
  Unifier(builder, 0, {}, nullptr, SimdGroups::Vectorized).unify_function();
}

}  // namespace lanewise::passes::inline common
