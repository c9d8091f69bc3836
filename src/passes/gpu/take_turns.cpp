#include "passes/gpu/take_turns.h"

#include <algorithm>

#include "analysis/uniformity.h"
#include "ir/rewriter.h"
#include "support/limits.h"
#include "support/multiples.h"

namespace lanewise::passes::gpu {
namespace {

using namespace ir;
using enum Opcode;

using Ops = std::span<Op* const>;

struct Turns {
  int threads_in_turn;  ///< One lane, or a SIMD group.
  int count;
  bool (*ends_run)(const Op& op);
};

class TurnTaker : public Rewriter {
 public:
  TurnTaker(Builder& builder, Turns turns) : Rewriter(builder), turns_(turns) {}

  void rewrite_function() {
    const Region& old = build.begin_body();
    // Arrays stay in the outermost region, and must not cut a run in two.
    copy_if(old.ops, is_array);
    rewrite_region(old, {});
  }

 private:
  Values rewrite_region(const Region& region, std::span<Value* const> arguments) {
    bind(region.arguments, arguments);
    Ops rest = region.ops;
    while (true) {
      const auto end = std::ranges::find_if(rest, [&](Op* op) { return turns_.ends_run(*op); });
      rewrite_run({rest.begin(), end});
      if (end == rest.end()) return lookup(region.yields);
      rewrite_meeting(**end);
      rest = {end + 1, rest.end()};
    }
  }

  void rewrite_meeting(const Op& op) {
    build.location = op.location;
    if (op.regions.empty()) return copy(op);
    const auto fill = std::bind_front(&TurnTaker::rewrite_region, this);
    bind(op.results, rebuild_control(op, lookup(op.operands), fill));
  }

  void copy_all(Ops ops) { copy_if(ops, std::not_fn(is_array)); }

  void rewrite_run(Ops ops) {
    const auto spin = std::ranges::find_if(ops, [](Op* op) { return analysis::may_spin(*op); });
    if (spin == ops.end()) return copy_all(ops);

    Values outputs;
    Values initial;
    for (const Op* op : ops) {
      if (op->form() == Form::Array) continue;
      for (Value* result : op->results) {
        outputs.push_back(result);
        initial.push_back(build.zero(result->type));
      }
    }
    build.location = (*spin)->location;
    Value* thread = build.make(ThreadIndex, kInt);
    Value* own_turn = build.mod(build.floor_div(thread, build.integer(turns_.threads_in_turn)),
                                build.integer(turns_.count));
    const auto take_turn = [&] {
      copy_all(ops);
      return lookup(outputs);
    };
    const auto one_turn = [&](Value* turn, const Values& carried) {
      Values next = build.branch(build.equal(turn, own_turn), take_turn, [&] { return carried; });
      // Without it a compiler may see that each thread has one turn, and drop the loop.
      build.append(SimdBarrier, {});
      return next;
    };
    bind(outputs, build.for_loop(build.integer(0), build.integer(turns_.count), build.integer(1),
                                 initial, one_turn));
  }

  Turns turns_;
};

}  // namespace

void take_turns(Function& function, int thread_count, const GpuTarget& target) {
  if (target.schedules_lanes_apart || !contains(*function.body, analysis::may_spin)) return;
  const int groups = divide_up(thread_count, kSimdGroupSize);
  const int groups_in_step =
      target.simd_width == 0 ? groups : std::min(groups, target.simd_width / kSimdGroupSize);
  for (const Turns turns :
       {Turns{kSimdGroupSize, groups_in_step, analysis::synchronizes},
        Turns{1, std::min(thread_count, kSimdGroupSize), analysis::holds_meeting}}) {
    if (turns.count == 1) continue;
    Builder builder(function);
    TurnTaker(builder, turns).rewrite_function();
  }
}

}  // namespace lanewise::passes::gpu
