#include "passes/cpu/interchange_strided_loops.h"

#include <bit>
#include <unordered_map>

#include "analysis/affine.h"
#include "analysis/uniformity.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/trip_count.h"
#include "passes/cpu/loop_over_programs.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// With a shorter step, most of the threads' iterations would fall outside the loop.
constexpr std::int64_t kShortestStride = 8;
constexpr std::int64_t kLongestStride = 1 << 24;

bool spans_threads(const Value* step) {
  const std::int64_t factor = constant_integer(step).value_or(multiple_of_grid(step));
  return factor >= (step->is_constant ? kShortestStride : 1) && factor <= kLongestStride;
}

/// Whether the inner loop starts at the thread's position in its program or in the grid, plus a
/// constant. No launch lasts until such a start, or what the loop adds to it, would wrap.
bool starts_at_thread(const Op& inner, const Op& threads) {
  analysis::AffineValues values;
  const analysis::Affine rest = values.of(inner.start()) - values.of(threads.body().arguments[0]);
  return values.all_unknowns(rest, [&](const Value* unknown) {
    const Region* home = unknown->region;
    return unknown->producer == nullptr && home != nullptr && home != &threads.body() &&
           task_axis(*home->owner) && rest.factor_of(analysis::AffineValues::unknown(unknown)) > 0;
  });
}

/// Whether the op is the check that a step is not zero, for one that cannot be.
bool checks_step(const Op& op) {
  const Op* test = op.is(Check) ? made_by(op.operands[0], Ne) : nullptr;
  return test != nullptr && is_false(test->operands[1]) && spans_threads(test->operands[0]);
}

const Op* find_strided_loop(const Op& threads) {
  if (!threads.is(For) ||
      (threads.loop_kind() != LoopKind::Programs && threads.loop_kind() != LoopKind::Threads)) {
    return nullptr;
  }
  const Op* inner = nullptr;
  for (const Op* op : threads.body().ops) {
    if (op->has(kPure) || checks_step(*op)) continue;
    if (inner != nullptr || !op->is(For)) return nullptr;
    inner = op;
  }
  const bool fits = inner != nullptr && inner->results.empty() && spans_threads(inner->step()) &&
                    !is_defined_in(inner->step(), threads.body()) &&
                    !is_defined_in(inner->stop(), threads.body()) &&
                    starts_at_thread(*inner, threads) && !contains(*inner, having(Report)) &&
                    !analysis::may_spin(*inner);
  return fits ? inner : nullptr;
}

/// The constant by which an op divides a loop's index, or 0.
std::int64_t divisor_of_index(const Op& op, const Op& loop) {
  const bool divides =
      (op.is(FloorDiv) || op.is(Mod)) && op.operands[0] == loop.body().arguments[0];
  return divides ? constant_integer(op.operands[1]).value_or(0) : 0;
}

/// Of the whole rows into which a loop cuts its index, unless vectors fit those anyway. Or 0.
std::int64_t row_length(const Op& loop) {
  std::int64_t length = 0;
  const std::int64_t count = constant_integer(loop.stop()).value_or(0);
  const bool cuts = contains(loop, [&](const Op& op) {
    length = divisor_of_index(op, loop);
    return length > kShortestStride && count > 0 && count % length == 0 &&
           !std::has_single_bit(static_cast<std::uint64_t>(length));
  });
  return cuts ? length : 0;
}

class Interchanger : public Rewriter {
 public:
  Interchanger(Builder& builder, Context& context) : Rewriter(builder), context_(context) {}

 private:
  void copy_arithmetic(const Region& region) { copy_if(region.ops, having(kPure)); }

  /// The steps of a program's threads follow one another without a gap, and so are one loop. If
  /// that is taken apart into rows and columns, it is two.
  void collapse(const Op& threads, const Op& inner) {
    const auto run = [&](Value* index) {
      bind(threads.body().arguments[0], build.mod(index, inner.step()));
      copy_arithmetic(threads.body());
      inline_iteration(inner, index);
    };
    const auto count = [&](Value* stop, LoopKind kind, const auto& body) {
      build.location = inner.location;
      build.for_each(build.integer(0), stop, build.integer(1), body, kind);
    };
    const std::int64_t length = row_length(inner);
    if (length == 0) return count(lookup(inner.stop()), LoopKind::Threads, run);
    Value* columns = build.integer(length);
    count(build.floor_div(inner.stop(), columns), LoopKind::Sequential, [&](Value* row) {
      count(columns, LoopKind::Threads, [&](Value* column) {
        walk(inner.body(), [&](const Op& op) {
          if (divisor_of_index(op, inner) == length) known_[&op] = op.is(Mod) ? column : row;
        });
        run(build.add(build.mul(row, columns), column));
      });
    });
  }

  void rewrite(const Op& op) override {
    if (known_.contains(&op)) return bind(op.result(), known_.at(&op));
    const Op* inner = find_strided_loop(op);
    if (inner == nullptr) return copy(op);
    context_.remarks.push_back(
        {RemarkKind::Vectorized, inner->location,
         "the threads take each of its steps together, in the order of memory"});
    const int threads = context_.specialization.thread_count();
    if (op.loop_kind() == LoopKind::Threads && inner->start() == op.body().arguments[0] &&
        constant_integer(inner->step()) == threads && constant_trip_count(op) == threads &&
        std::has_single_bit(static_cast<unsigned>(threads))) {
      return collapse(op, *inner);
    }
    const auto round = [&](Value* offset) {
      const auto thread = [&](Value* position) {
        bind(op.body().arguments[0], position);
        copy_arithmetic(op.body());
        build.location = inner->location;
        Value* index = build.add(position, offset);
        build.when(build.less(index, lookup(inner->stop())),
                   [&] { inline_iteration(*inner, index); });
      };
      build.location = op.location;
      build.for_each(lookup(op.start()), lookup(op.stop()), op.step(), thread, op.loop_kind());
    };
    bind(op.body().arguments[0], build.integer(0));
    copy_arithmetic(op.body());
    build.location = inner->location;
    build.for_each(lookup(inner->start()), lookup(inner->stop()), lookup(inner->step()), round);
  }

  Context& context_;
  std::unordered_map<const Op*, Value*> known_;
};

}  // namespace

void interchange_strided_loops(Function& function, Context& context) {
  const auto has_one = [](const Op& op) { return find_strided_loop(op) != nullptr; };
  if (!contains(*function.body, has_one)) return;
  Simplifier builder(function);
  Interchanger(builder, context).run();
}

}  // namespace lanewise::passes::cpu
