#include "passes/cpu/loop_over_programs.h"

#include "analysis/axis_order.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

class Wrapper : public Rewriter {
 public:
  Wrapper(Builder& builder, std::array<int, 3> threads, std::array<int, 3> order)
      : Rewriter(builder), threads_(threads), order_(order) {}

  void wrap_function() {
    const Region& old = *build.function.body;
    // Remarks about these loops stand at the line that first asks for the program's position.
    contains(old, [&](const Op& op) {
      build.location = op.location;
      return op.is(ProgramId) && op.numbers[0] == order_[2];
    });
    build.region = build.function.body = build.function.new_region(nullptr, nullptr);
    wrap(old, 0);
  }

 private:
  void wrap(const Region& program, std::size_t depth) {
    const int axis = order_.at(depth);
    const bool innermost = depth + 1 == order_.size();
    const auto body = [&](Value* index, const Values&) {
      positions_.at(axis) = index;
      if (innermost) return inline_region(program);
      wrap(program, depth + 1);
      return Values{};
    };
    Value* start = bound(TaskBegin, axis);
    build.for_loop(start, bound(TaskEnd, axis), build.integer(1), {}, body,
                   innermost ? LoopKind::Programs : LoopKind::Independent);
  }

  /// No launch lasts until a position would wrap.
  Value* bound(Opcode query, int axis) {
    const int threads = threads_.at(axis);
    Value* program = build.min(build.query(query, axis), build.integer(INT64_MAX / threads));
    return build.mul(program, build.integer(threads));
  }

  void rewrite(const Op& op) override {
    if (op.is(ProgramId)) return bind(op.result(), positions_.at(op.numbers[0]));
    copy(op);
  }

  std::array<int, 3> threads_;
  std::array<int, 3> order_;
  std::array<Value*, 3> positions_{};
};

}  // namespace

void loop_over_programs(Function& function, std::array<int, 3> merged_threads,
                        std::array<int, 3>& order) {
  order = analysis::order_axes(function, ProgramId);
  ir::Simplifier builder(function);
  Wrapper(builder, merged_threads, order).wrap_function();
}

std::optional<TaskAxis> task_axis(const Op& loop) {
  if (!loop.is(For)) return std::nullopt;
  const Value* start = loop.start();
  int threads = 1;
  if (const Op* product = made_by(start, Mul)) {
    const Op* capped = made_by(product->operands[0], Min);
    if (capped == nullptr) return std::nullopt;
    start = capped->operands[0];
    threads = static_cast<int>(product->operands[1]->bits);
  }
  const Op* query = made_by(start, TaskBegin);
  if (query == nullptr) return std::nullopt;
  return TaskAxis{static_cast<int>(query->numbers[0]), threads};
}

}  // namespace lanewise::passes::cpu
