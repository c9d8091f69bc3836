#include "passes/common/insert_barriers.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "analysis/shared_conflicts.h"
#include "ir/constant.h"
#include "passes/common/make_control_uniform.h"

namespace lanewise::passes::inline common {
namespace {

using namespace ir;
using analysis::Apart;
using analysis::Succession;
using enum Opcode;

struct Access {
  const Op* op;
  /// Whether the lanes of a SIMD group meet between it and the edge of the code that it is in.
  bool lanes_meet = false;
};
using Accesses = std::vector<Access>;

/// What some code leaves for the code around it to order.
struct Summary {
  Accesses leading;          ///< Those that may come before any barrier.
  Accesses trailing;         ///< Those that may come after every barrier.
  bool has_barrier = false;  ///< On every path.
  bool lanes_meet = false;   ///< On every path.
};

struct Place {
  int depth = 0;  ///< In loops.
  bool is_divergent = false;
};

enum class Need : std::uint8_t { Nothing, Lanes, Threads };

Accesses with_meeting(Accesses accesses, bool lanes_meet) {
  for (Access& access : accesses) access.lanes_meet = lanes_meet;
  return accesses;
}

void append(Accesses& to, const Accesses& more) {
  to.insert(to.end(), more.begin(), more.end());
}

/// Makes `first` stand for itself followed by `second`.
void chain(Summary& first, const Summary& second) {
  if (!first.has_barrier) {
    append(first.leading, first.lanes_meet ? with_meeting(second.leading, true) : second.leading);
  }
  if (second.has_barrier) first.trailing.clear();
  if (second.lanes_meet) first.trailing = with_meeting(std::move(first.trailing), true);
  append(first.trailing, second.trailing);
  first.has_barrier |= second.has_barrier;
  first.lanes_meet |= second.lanes_meet;
}

Summary summarize_plain(const Op& op) {
  Summary summary{.has_barrier = op.has(kProgramWide), .lanes_meet = op.has(kSimdWide)};
  if (analysis::is_shared_access(op)) {
    summary.leading = summary.trailing = {{&op, summary.lanes_meet}};
  }
  return summary;
}

Accesses accesses_in(const Region& region) {
  Accesses accesses;
  walk(region, [&](const Op& op) {
    if (analysis::is_shared_access(op)) accesses.push_back({&op});
  });
  return accesses;
}

bool is_program_wide(const Op* op) {
  return op->has(kProgramWide);
}

bool may_take_lock(const Op& op) {
  const auto swaps = [](const Op& inner) {
    return inner.orders_memory() && (inner.is(AtomicCas) || inner.is(AtomicExchange));
  };
  return op.is(While) && (contains(*op.regions[0], having(kAtomic)) || contains(op, swaps)) &&
         !contains(op, having(kProgramWide));
}

/// The ops from a spin to the last atomic before the next barrier, which may release its lock.
std::size_t length_of_critical_section(std::span<Op* const> ops) {
  std::size_t length = 1;
  for (std::size_t at = 1; at < ops.size() && !contains(*ops[at], having(kProgramWide)); ++at) {
    if (contains(*ops[at], std::mem_fn(&Op::orders_memory))) length = at + 1;
  }
  return length;
}

class BarrierInserter {
 public:
  BarrierInserter(Function& function, std::array<int, 3> threads)
      : function_(function), conflicts_(function, threads) {}

  void run() {
    order(*function_.body, {});
    if (has_divergent_barrier_) bring_all_threads_to_barriers(function_);
  }

 private:
  Summary order(Region& region, Place place) {
    // Every thread reaches a barrier of the user's, and so the region that holds it.
    place.is_divergent &= std::ranges::none_of(region.ops, is_program_wide);
    const std::vector<Op*> ops = std::exchange(region.ops, {});
    Summary summary;
    for (std::span<Op* const> rest = ops; !rest.empty();) {
      Op& op = *rest.front();
      const bool locks = may_take_lock(op);
      const std::span<Op* const> step = rest.first(locks ? length_of_critical_section(rest) : 1);
      const Summary next = locks                ? leave_alone(step)
                           : op.regions.empty() ? summarize_plain(op)
                           : op.is(If)          ? order_branches(op, place)
                                                : order_loop(op, place);
      const Need need = find_need(summary.trailing, next.leading, {place.depth}, place);
      chain(summary, meet(need, region, region.ops.size(), op, place));
      region.ops.insert(region.ops.end(), step.begin(), step.end());
      chain(summary, next);
      rest = rest.subspan(step.size());
    }
    return summary;
  }

  /// A thread that held a lock at a barrier would wait for ever for those that spin.
  static Summary leave_alone(std::span<Op* const> ops) {
    const Accesses accesses = accesses_in({.ops = {ops.begin(), ops.end()}});
    return {accesses, accesses};
  }

  Summary order_branches(Op& op, Place place) {
    const bool diverges = conflicts_.diverges(op);
    // If a side holds a barrier of the user's, any threads that take the other must return.
    const bool splits = diverges && std::ranges::none_of(op.regions[0]->ops, is_program_wide) &&
                        std::ranges::none_of(op.regions[1]->ops, is_program_wide);
    place.is_divergent |= diverges;
    Summary first = order(*op.regions[0], place);
    Summary second = order(*op.regions[1], place);
    const auto sides_conflict = [&] {
      const Accesses earlier = accesses_in(*op.regions[0]);
      return find_need(earlier, accesses_in(*op.regions[1]), {place.depth}, {}) != Need::Nothing;
    };
    if (splits && sides_conflict()) {
      Summary barrier = meet(Need::Threads, *op.regions[1], 0, op, place);
      chain(barrier, second);
      second = std::move(barrier);
    }
    append(first.leading, second.leading);
    append(first.trailing, second.trailing);
    first.has_barrier &= second.has_barrier;
    return seen_from_outside(std::move(first), diverges);
  }

  Summary order_loop(Op& op, Place place) {
    const bool diverges = conflicts_.diverges(op);
    Place inside{place.depth + 1, place.is_divergent || diverges};
    inside.is_divergent &= std::ranges::none_of(op.body().ops, is_program_wide);
    const Summary test = op.is(While) ? order(*op.regions[0], inside) : Summary{};
    const Summary body = order(op.body(), inside);
    Summary iteration = test;
    const Need first_need = find_need(test.trailing, body.leading, {inside.depth}, inside);
    chain(iteration, meet(first_need, op.body(), 0, op, inside));
    chain(iteration, body);

    // Lanes that leave the loop miss the meetings of its next iteration.
    if (diverges) iteration.leading = with_meeting(std::move(iteration.leading), false);
    const Succession later{place.depth, &op, iteration.has_barrier};
    const Need last_need = find_need(iteration.trailing, iteration.leading, later, inside);
    chain(iteration, meet(last_need, op.body(), op.body().ops.size(), op, inside));

    append(iteration.trailing, test.trailing);
    iteration.has_barrier &= op.is(For) && constant_trip_count(op).value_or(0) > 0;
    return seen_from_outside(std::move(iteration), diverges);
  }

  static Summary seen_from_outside(Summary summary, bool diverges) {
    summary.lanes_meet = false;
    if (!diverges) return summary;
    summary.leading = with_meeting(std::move(summary.leading), false);
    summary.trailing = with_meeting(std::move(summary.trailing), false);
    return summary;
  }

  /// A whole barrier is cheap where all threads pass, and one for lanes is the cheaper elsewhere.
  Need find_need(const Accesses& earlier, const Accesses& later, Succession succession,
                 Place place) {
    Need need = Need::Nothing;
    for (const Access& second : later) {
      for (const Access& first : earlier) {
        const auto conflicts = [&](Apart apart) {
          return conflicts_.may_conflict(*first.op, *second.op, succession, apart);
        };
        const bool lanes_meet = first.lanes_meet || second.lanes_meet || need == Need::Lanes;
        if (!conflicts(lanes_meet ? Apart::SimdGroups : Apart::Threads)) continue;
        if (!place.is_divergent || conflicts(Apart::SimdGroups)) return Need::Threads;
        need = Need::Lanes;
      }
    }
    return need;
  }

  Summary meet(Need need, Region& region, std::size_t position, const Op& cause, Place place) {
    if (need == Need::Nothing) return {};
    has_divergent_barrier_ |= need == Need::Threads && place.is_divergent;
    Op* barrier = function_.new_op(need == Need::Threads ? Barrier : SimdBarrier, cause.location);
    region.ops.insert(region.ops.begin() + static_cast<std::ptrdiff_t>(position), barrier);
    return summarize_plain(*barrier);
  }

  Function& function_;
  analysis::SharedConflicts conflicts_;
  bool has_divergent_barrier_ = false;
};

}  // namespace

void insert_barriers(Function& function, std::array<int, 3> threads) {
  if (threads == std::array{1, 1, 1} || !contains(*function.body, analysis::is_shared_access)) {
    return;
  }
  BarrierInserter(function, threads).run();
}

}  // namespace lanewise::passes::inline common
