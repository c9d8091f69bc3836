#include "passes/gpu/shape_thread_blocks.h"

#include <algorithm>

#include "analysis/axis_order.h"
#include "analysis/uniformity.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "support/limits.h"
#include "support/multiples.h"
#include "support/text.h"

namespace lanewise::passes::gpu {
namespace {

using namespace ir;
using enum Opcode;

bool is_position(const Op& op) {
  return op.is(ProgramId) || op.is(LocalId) || op.is(ThreadIndex);
}

class Shaper : public Rewriter {
 public:
  Shaper(Builder& builder, std::array<int, 3> threads, const ThreadBlockShape& shape)
      : Rewriter(builder), threads_(threads), shape_(shape) {}

  void shape_function() {
    const Region& old = build.begin_body();
    walk(old, [&](const Op& op) {
      build.location = op.location;
      if (is_position(op)) bind(op.result(), position(op));
    });
    const int count = threads_[0] * threads_[1] * threads_[2];
    if (count < shape_.thread_count()) {
      build.location = {};
      Value* is_added = build.less_equal(build.integer(count), build.make(ThreadIndex, kInt));
      build.when(is_added, [&] { build.append(Exit, {}); });
    }
    inline_region(old);
  }

 private:
  Value* position(const Op& op) {
    if (!op.is(LocalId) || !shape_.is_flat()) return build.make(op.opcode, kInt, {}, op.numbers);
    const auto axis = static_cast<std::size_t>(op.numbers[0]);
    int before = 1;
    int after = 1;
    for (std::size_t other = 0; other < threads_.size(); ++other) {
      if (other != axis) (other < axis ? before : after) *= threads_.at(other);
    }
    Value* index = build.floor_div(build.make(ThreadIndex, kInt), build.integer(before));
    return after == 1 ? index : build.mod(index, build.integer(threads_.at(axis)));
  }

  void rewrite(const Op& op) override {
    if (is_position(op)) return;
    if (op.is(SharedArray) && shape_.thread_count() == 1) {
      bind(op.result(), build.array(LocalArray, op.result()->type.scalar, op.numbers[0], op.text));
      return;
    }
    copy(op);
  }

  std::array<int, 3> threads_;
  const ThreadBlockShape& shape_;
};

ThreadBlockShape choose_shape(const Function& function, std::array<int, 3> threads,
                              const GpuTarget& target) {
  ThreadBlockShape shape{.threads = threads};
  const int count = shape.thread_count();
  if (contains(*function.body, analysis::needs_lock_step)) {
    shape.threads = {round_up(count, kSimdGroupSize), 1, 1};
  } else if (!std::ranges::equal(threads, target.max_block, std::less_equal())) {
    shape.threads = {count, 1, 1};
  } else if (count == 1) {
    shape.packed = target.schedules_lanes_apart || !contains(*function.body, analysis::may_spin);
    shape.grid_axes = analysis::order_axes(function, ProgramId);
    std::ranges::reverse(shape.grid_axes);
  }
  const int most = std::min(target.max_threads, shape.is_flat() ? target.max_block[0] : INT32_MAX);
  if (shape.thread_count() > most) {
    throw Error(ErrorKind::Launch,
                concat("a program needs ", shape.thread_count(), " threads, and ", target.name,
                       " has at most ", most),
                {}, "Launch programs of fewer threads.");
  }
  return shape;
}

}  // namespace

void shape_thread_blocks(Function& function, std::array<int, 3> threads, const GpuTarget& target,
                         ThreadBlockShape& shape) {
  shape = choose_shape(function, threads, target);
  ir::Simplifier builder(function);
  Shaper(builder, threads, shape).shape_function();
}

}  // namespace lanewise::passes::gpu
