#include "passes/cpu/split_barriers.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "analysis/memory.h"
#include "analysis/uniformity.h"
#include "analysis/uses.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/remove_dead_code.h"
#include "passes/cpu/place_local_arrays.h"
#include "passes/cpu/sink_into_guard.h"
#include "passes/cpu/thread_slots.h"
#include "support/limits.h"
#include "support/lists.h"
#include "support/multiples.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using analysis::needs_lock_step;
using enum Opcode;

/// The longest chain of ops that is cheaper to repeat than to keep in memory. Repeating also keeps
/// an index visibly affine, which is worth much more than the ops.
constexpr int kMaxRecomputedDepth = 24;

/// The code between two barriers, as one loop over threads.
struct BarrierRegion {
  Op* loop = nullptr;
  Op* guard = nullptr;  ///< Skips the slots that are only padding.
  bool has_loop = false;
  bool has_check = false;
  bool lock_step = false;
  std::vector<const Value*> written;

  Value* slot() const { return loop->body().arguments[0]; }
  Region* region() const { return guard != nullptr ? guard->regions[0] : &loop->body(); }
};

/// Where a varying value of the old function can be had.
struct Home {
  /// Of the barrier region that computed it, with its slot and the value there.
  Region* region = nullptr;
  Value* slot = nullptr;
  Value* value = nullptr;
  Value* array = nullptr;  ///< Made when another barrier region first asks.
  int recompute_depth = kMaxRecomputedDepth + 1;
  const Op* bound_in = nullptr;  ///< The barrier region for which `lookup` gives the right value.
  bool is_one_sided = false;     ///< If so, it is kept within the first side of its `if`.
};

/// The results of an `if` that only the threads which took its first side ever look at.
std::unordered_set<const Value*> find_one_sided(const Function& function) {
  // For each value, the conditions that hold at all of its uses so far, going backward.
  std::unordered_map<const Value*, Values> holding;
  std::unordered_set<const Value*> one_sided;
  Values conditions;
  const auto use = [&](const Value* value) {
    if (made_by(value, If) == nullptr) return;
    Values& known = holding.try_emplace(value, conditions).first->second;
    std::erase_if(known, [&](Value* each) { return std::ranges::count(conditions, each) == 0; });
  };
  const std::function<void(const Region&)> visit = [&](const Region& region) {
    for (const Op* op : std::views::reverse(region.ops)) {
      std::ranges::for_each(op->operands, use);
      for (const Region* inner : op->regions) {
        const bool is_first = op->is(If) && inner == op->regions[0];
        if (is_first) conditions.push_back(op->operands[0]);
        for (std::size_t at = 0; at < inner->yields.size(); ++at) {
          const Value* result = op->is(If) ? op->results[at] : nullptr;
          if (is_first && (!holding.contains(result) ||
                           std::ranges::count(holding.at(result), op->operands[0]) != 0))
            one_sided.insert(result);
          if (is_first || !one_sided.contains(result)) use(inner->yields[at]);
        }
        visit(*inner);
        if (is_first) conditions.pop_back();
      }
    }
  };
  visit(*function.body);
  return one_sided;
}

class Splitter : public Rewriter {
 public:
  Splitter(Builder& builder, const ThreadSlots& slots)
      : Rewriter(builder),
        function_(builder.function),
        uniformity_(analysis::Uniformity::across_barriers(function_)),
        one_sided_(find_one_sided(function_)),
        slots_(slots),
        may_spin_(contains(*function_.body, analysis::may_spin)) {}

  void split_function() {
    split(build.begin_body(), {}, {});
    std::vector<Op*>& ops = function_.body->ops;
    ops.insert(ops.begin(), arrays_.begin(), arrays_.end());
  }

 private:
  /// Gives the uniform yields, and stores each varying one in its array of `destinations`.
  Values split(const Region& region, std::span<Value* const> yields, const Values& destinations) {
    for (const Op* op : region.ops) {
      build.location = op->location;
      split_op(*op);
    }
    return hand_over(yields, destinations);
  }

  Values hand_over(std::span<Value* const> values, const Values& destinations) {
    Values uniform;
    // All are read before any is stored, since a loop may swap two of them.
    for (std::size_t at = 0; at < values.size(); ++at) {
      if (destinations[at] == nullptr) {
        uniform.push_back(lookup(values[at]));
      } else if (!is_kept_in(values[at], destinations[at])) {
        enter_barrier_region();
        fetch(values[at]);
      }
    }
    for (std::size_t at = 0; at < values.size(); ++at) {
      if (destinations[at] == nullptr || is_kept_in(values[at], destinations[at])) continue;
      open_.lock_step |= values[at]->type.is_matrix();
      keep(destinations[at], open_.slot(), lookup(values[at]));
    }
    end_barrier_region();
    return uniform;
  }

  bool is_kept_in(const Value* value, const Value* array) const {
    const auto home = homes_.find(value);
    return home != homes_.end() && home->second.array == array;
  }

  void split_op(const Op& op) {
    if (op.is(Barrier)) return end_barrier_region();
    if (op.has(kProgramWide)) return reduce_over_program(op);
    if (analysis::synchronizes(op)) return split_control(op);
    if (op.form() == Form::Array || uniformity_.runs_once(op)) return run_once(op);
    run_per_thread(op);
  }

  void run_once(const Op& op) {
    // The op goes ahead of the open barrier region, unless the order would show.
    const bool must_follow = contains(op, [&](const Op& inner) {
      if (inner.is_loop()) return open_.has_check;
      return inner.is(Load) && std::ranges::any_of(open_.written, [&](const Value* buffer) {
               return analysis::overlap(function_, buffer, inner.buffer()) !=
                      analysis::Overlap::None;
             });
    });
    if (must_follow) end_barrier_region();
    if (open_.loop != nullptr) build.region = open_.loop->body().parent;
    // Only a check can name a varying value here: the thread that failed, and the first will do.
    analysis::for_each_use(op, [&](const Value* used) {
      const auto home = homes_.find(used);
      if (home == homes_.end()) return;
      bind(used, build.integer(0));
      home->second.bound_in = nullptr;
    });
    copy(op);
  }

  void run_per_thread(const Op& op) {
    const bool lock_step = contains(op, needs_lock_step);
    const bool has_loop = contains(op, [](const Op& inner) { return inner.is_loop(); });
    // A loop that needs no lock step gets a barrier region without, so that it may take any axis
    // and width.
    const bool mixes = lock_step ? open_.has_loop && !open_.lock_step : has_loop && open_.lock_step;
    if (mixes && !may_spin_) end_barrier_region();
    enter_barrier_region();
    open_.lock_step |= lock_step;
    open_.has_loop |= has_loop;
    contains(op, [&](const Op& inner) {
      open_.has_check |= inner.form() == Form::Report;
      if (inner.has(kWrites) && std::ranges::count(open_.written, inner.buffer()) == 0) {
        open_.written.push_back(inner.buffer());
      }
      return false;
    });

    analysis::for_each_use(op, [&](const Value* used) { fetch(used); });
    rewrite(op);
    for (Value* result : op.results) {
      homes_[result] = {.region = open_.region(),
                        .slot = open_.slot(),
                        .value = lookup(result),
                        .recompute_depth = recompute_depth(op),
                        .bound_in = open_.loop,
                        .is_one_sided = one_sided_.contains(result) && !result->type.is_matrix() &&
                                        !lookup(op.operands[0])->is_constant};
    }
  }

  void rewrite(const Op& op) override {
    if (op.is(ThreadIndex)) return bind(op.result(), slots_.thread_index(build, open_.slot()));
    if (!op.is(LocalId)) return copy(op);
    bind(op.result(), slots_.local_id(build, open_.slot(), static_cast<int>(op.numbers[0])));
  }

  int recompute_depth(const Op& op) const {
    if (!op.has(kPure) || op.has(kMath) || needs_lock_step(op)) return kMaxRecomputedDepth + 1;
    int depth = 0;
    for (const Value* operand : op.operands) {
      const auto home = homes_.find(operand);
      if (home != homes_.end()) depth = std::max(depth, home->second.recompute_depth);
    }
    return depth + 1;
  }

  /// Makes `lookup` right for the open barrier region.
  void fetch(const Value* old) {
    const auto found = homes_.find(old);
    if (found == homes_.end() || old->type.is_buffer()) return;
    Home& home = found->second;
    if (home.bound_in == open_.loop) return;
    home.bound_in = open_.loop;
    // What is widened is kept narrow.
    const Op* cast = made_by(old, Cast);
    const bool widens = cast != nullptr && !old->type.is_matrix() &&
                        byte_size(cast->operands[0]->type.scalar) < byte_size(old->type.scalar) &&
                        is_integer(old->type.scalar);
    if (home.recompute_depth <= kMaxRecomputedDepth || widens) {
      for (const Value* operand : old->producer->operands) fetch(operand);
      return rewrite(*old->producer);
    }
    if (home.array == nullptr) {
      home.array = new_array(old->type);
      build.region = home.is_one_sided ? home.value->producer->regions[0] : home.region;
      keep(home.array, home.slot, home.is_one_sided ? sides_of(home.value)[0] : home.value);
      build.region = open_.region();
    }
    open_.lock_step |= old->type.is_matrix();
    bind(old, old->type.is_matrix()
                  ? build.append(MatrixLoad, matrix_place(home.array, open_.slot()), {old->type})
                        ->result()
                  : build.load(home.array, open_.slot()));
  }

  void keep(Value* array, Value* slot, Value* value) {
    if (!value->type.is_matrix()) return build.store(array, slot, value);
    build.append(MatrixStore, chained(matrix_place(array, slot), {value}));
  }

  Value* group_of(Value* slot) { return build.floor_div(slot, build.integer(kSimdGroupSize)); }
  int group_count() const { return divide_up(slots_.count(), kSimdGroupSize); }

  Values matrix_place(Value* array, Value* slot) {
    return {array, build.mul(group_of(slot), build.integer(kMatrixSize)),
            build.integer(kMatrixSide)};
  }

  Value* new_array(Type type) {
    return new_array(type.scalar, type.is_matrix() ? group_count() * kMatrixSize : slots_.count());
  }

  /// Arrays join the function's start at the end, since a finished barrier region may need one.
  Value* new_array(Scalar element, int length) {
    Value* array = build.outer_array(SharedArray, element, length);
    arrays_.push_back(array->producer);
    function_.body->ops.pop_back();
    return array;
  }

  void enter_barrier_region() {
    if (open_.loop == nullptr) {
      const Values bounds{build.integer(0), build.integer(slots_.count()), build.integer(1)};
      open_.loop = build.begin_control(For, bounds, LoopKind::Threads);
      build.region = &open_.loop->body();
      Value* used = slots_.is_used(build, open_.slot());
      if (!is_true(used)) open_.guard = build.begin_control(If, {used});
    }
    build.region = open_.region();
  }

  void end_barrier_region() {
    if (open_.loop == nullptr) return;
    const Location location = build.location;
    if (open_.lock_step) open_.loop->numbers = {static_cast<int>(LoopKind::SimdGroups)};
    if (open_.guard != nullptr) build.end_control(open_.guard);
    build.end_control(open_.loop);
    build.location = location;
    open_ = {};
  }

  void reduce_over_program(const Op& op) {
    if (open_.has_loop && !open_.lock_step) end_barrier_region();
    enter_barrier_region();
    open_.lock_step = true;
    fetch(op.operands[0]);
    const Type type = op.result()->type;
    const Opcode within_group = op.is(GroupSum) ? SimdSum : op.is(GroupMax) ? SimdMax : SimdMin;
    Value* partial = build.append(within_group, lookup(op.operands), {type})->result();
    Value* partials = new_array(type.scalar, group_count());
    build.store(partials, group_of(open_.slot()), partial);
    end_barrier_region();

    const auto combine = [&](Value* group, const Values& total) {
      return Values{build.apply(combiner(op.opcode), {total[0], build.load(partials, group)})};
    };
    Value* one = build.integer(1);
    Value* first = build.load(partials, build.integer(0));
    bind(op.results, build.for_loop(one, build.integer(group_count()), one, {first}, combine));
  }

  void split_control(const Op& op) {
    ensure(!uniformity_.diverges(op), "a barrier stands in divergent control flow");
    Values arrays;
    for (const Value* result : op.results) {
      arrays.push_back(uniformity_.varies(result) ? new_array(result->type) : nullptr);
    }
    const Values operands = lookup(op.controls());
    const Values initial = hand_over(std::span(op.operands).subspan(operands.size()), arrays);
    const auto fill = [&](const Region& old, const Values& arguments) {
      if (op.is(For)) bind(old.arguments[0], arguments[0]);
      if (op.is_loop()) take_over(old.carried(), arrays, build.region->carried());
      return split(old, old.yields, old.is_test() ? Values{nullptr} : arrays);
    };
    take_over(op.results, arrays, rebuild_control(op, chained(operands, initial), fill));
  }

  void take_over(std::span<Value* const> old, const Values& arrays,
                 std::span<Value* const> uniform) {
    std::size_t next = 0;
    for (std::size_t at = 0; at < old.size(); ++at) {
      if (arrays[at] != nullptr) {
        homes_[old[at]] = {.array = arrays[at]};
      } else {
        bind(old[at], uniform[next++]);
      }
    }
  }

  Function& function_;
  analysis::Uniformity uniformity_;
  std::unordered_set<const Value*> one_sided_;
  const ThreadSlots& slots_;
  bool may_spin_;
  BarrierRegion open_;
  std::unordered_map<const Value*, Home> homes_;
  std::vector<Op*> arrays_;
};

}  // namespace

void split_barriers(Function& function, std::array<int, 3> threads) {
  const ThreadSlots slots(function, threads);
  if (slots.count() == 1 && !contains(*function.body, needs_lock_step)) return;
  ir::Simplifier builder(function);
  Splitter(builder, slots).split_function();
  place_local_arrays(function, slots.count());
  remove_dead_code(function);
  walk(*function.body, [](const Op& op) {
    if (op.is(For) && op.loop_kind() == LoopKind::Threads) sink_into_guard(op.body());
  });
}

}  // namespace lanewise::passes::cpu
