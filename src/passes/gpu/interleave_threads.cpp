#include "passes/gpu/interleave_threads.h"

#include <algorithm>

#include "analysis/uniformity.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::gpu {
namespace {

using namespace ir;
using enum Opcode;

/// Fewer do not fill a vector.
constexpr int kLeastThreads = 8;

class Interleaver : public Rewriter {
 public:
  Interleaver(Builder& builder, int thread_count)
      : Rewriter(builder),
        uniformity_(analysis::Uniformity::across_barriers(builder.function, true)),
        thread_count_(thread_count) {}

  /// Only loops that every thread reaches, whatever happens: barriers in branches compile slowly.
  bool suits(const Op& op) const {
    if (!op.is(For) || op.body().parent->parent != nullptr) return false;
    if (made_by(op.start(), ThreadIndex) == nullptr || uniformity_.varies(op.stop())) return false;
    const auto is_obstacle = [](const Op& inner) {
      return inner.is_loop() || inner.has(kAtomic | kReduces | kSimdWide | kProgramWide);
    };
    return constant_integer(op.step()) == thread_count_ && !contains(op.body(), is_obstacle);
  }

 private:
  void rewrite(const Op& op) override {
    if (!suits(op)) return copy(op);
    Value* thread = lookup(op.start());
    Value* step = op.step();
    Value* stop = lookup(op.stop());
    Value* whole = build.mul(build.floor_div(build.max(stop, build.integer(0)), step), step);
    const auto one_round = [&](Value* first, const Values& carried) {
      build.append(Barrier, {});
      return inline_iteration(op, build.add(first, thread), carried);
    };
    Values operands =
        build.for_loop(build.integer(0), whole, step, lookup(op.initial()), one_round);
    if (whole == stop) return bind(op.results, operands);
    operands.insert(operands.begin(), {build.add(whole, thread), stop, step});
    copy(op, operands);
  }

  analysis::Uniformity uniformity_;
  int thread_count_;
};

}  // namespace

void interleave_threads(Function& function, const ThreadBlockShape& shape,
                        const GpuTarget& target) {
  if (!target.is_cpu || shape.thread_count() < kLeastThreads) return;
  ir::Simplifier builder(function);
  Interleaver interleaver(builder, shape.thread_count());
  const auto suits = [&](const Op* op) { return interleaver.suits(*op); };
  if (std::ranges::any_of(function.body->ops, suits)) interleaver.run();
}

}  // namespace lanewise::passes::gpu
