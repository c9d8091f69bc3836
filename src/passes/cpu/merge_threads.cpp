#include "passes/cpu/merge_threads.h"

#include <algorithm>

#include "analysis/affine.h"
#include "analysis/uniformity.h"
#include "ir/simplifier.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// A check ends with its program's three positions and its thread's index.
constexpr std::size_t kPositionDetails = 4;

/// Of the thread within its program, from a merged position on each axis.
Value* thread_index(Builder& build, std::array<int, 3> threads, std::span<Value* const> position) {
  Value* thread = build.integer(0);
  for (const int axis : {2, 1, 0}) {
    Value* count = build.integer(threads.at(axis));
    thread = build.add(build.mul(thread, count), build.mod(position[axis], count));
  }
  return thread;
}

bool needs_programs(const Function& function) {
  const auto uniformity = analysis::Uniformity::across_barriers(function);
  // A loop that a program runs once would run again for each vector of its threads.
  const auto is_shared_work = [&](const Op* op) {
    return uniformity.runs_once(*op) && contains(*op, std::mem_fn(&Op::is_loop));
  };
  const auto meets = [](const Op& op) { return meets_others(op) || op.is(SharedArray); };
  return contains(*function.body, meets) || std::ranges::any_of(function.body->ops, is_shared_work);
}

class Merger : public MergedCopy {
 public:
  using MergedCopy::MergedCopy;

  /// Whether every value that is not whole serves only in sums and tests.
  bool can_merge() {
    const auto is_part = [&](const Value* value) { return !is_whole(value); };
    return !contains(*build.function.body, [&](const Op& op) {
      const auto yields_part = [&](const Region* each) {
        return std::ranges::any_of(each->yields, is_part);
      };
      return std::ranges::any_of(op.regions, yields_part) ||
             (!is_sum(op) && !op.is_check() && op.form() != Form::Compare &&
              std::ranges::any_of(op.operands, is_part));
    });
  }

 private:
  bool is_sum(const Op& op) {
    if (!op.has(kPure) || op.result()->type != kInt) return false;
    return forms_.of(op.result()).factor_of(analysis::AffineValues::unknown(op.result())) == 0;
  }

  /// Whether the value is the same for any program and thread that have one merged position.
  bool is_whole(const Value* value) {
    if (value->type != kInt) return true;
    std::array<std::int64_t, 3> excess{};
    bool has_index = false;
    for (const auto& [number, factor] : forms_.of(value).terms) {
      const Value* unknown = forms_.value(number);
      has_index |= made_by(unknown, ThreadIndex) != nullptr;
      if (const Op* program = made_by(unknown, ProgramId)) {
        if (threads_.at(program->numbers[0]) > 1) excess.at(program->numbers[0]) += factor;
      } else if (const Op* thread = made_by(unknown, LocalId)) {
        excess.at(thread->numbers[0]) -= factor * threads_.at(thread->numbers[0]);
      }
    }
    return !has_index && excess == std::array<std::int64_t, 3>{};
  }

  void rewrite(const Op& op) override {
    const auto is_part = [&](const Value* value) { return !is_whole(value); };
    if (!is_sum(op) || !is_whole(op.result()) || std::ranges::none_of(op.operands, is_part)) {
      return MergedCopy::rewrite(op);
    }
    Value* sum = build.integer(0);
    Value* position = build.integer(forms_.of(op.result()).constant);
    for (const auto& [number, factor] : forms_.of(op.result()).terms) {
      Value* unknown = forms_.value(number);
      const Op* program = made_by(unknown, ProgramId);
      if (const Op* thread = made_by(unknown, LocalId)) {
        Value* merged = build.query(ProgramId, static_cast<int>(thread->numbers[0]));
        position = build.add(position, build.mul(merged, build.integer(factor)));
      } else if (program == nullptr || threads_.at(program->numbers[0]) == 1) {
        sum = build.add(sum, build.mul(lookup(unknown), build.integer(factor)));
      }
    }
    bind(op.result(), build.add(sum, position));
  }

  analysis::AffineValues forms_;
};

}  // namespace

bool meets_others(const Op& op) {
  return op.has(kProgramWide) || analysis::needs_lock_step(op) || op.is(Report) ||
         (op.is(While) && analysis::may_spin(op));
}

void MergedCopy::rewrite(const Op& op) {
  const auto merged = [&] {
    return Values{build.query(ProgramId, 0), build.query(ProgramId, 1), build.query(ProgramId, 2)};
  };
  if (op.is(ThreadIndex)) return bind(op.result(), thread_index(build, threads_, merged()));
  if (op.is(ProgramId) || op.is(LocalId)) {
    const auto axis = static_cast<int>(op.numbers[0]);
    return bind(op.result(),
                build.apply(op.is(LocalId) ? Mod : FloorDiv,
                            {build.query(ProgramId, axis), build.integer(threads_.at(axis))}));
  }
  Values operands = lookup(op.operands);
  if (op.is_check()) {
    std::ranges::copy(merged(), std::span(operands).last(kPositionDetails).begin());
    operands.back() = build.integer(0);
  }
  copy(op, std::move(operands));
}

void merge_threads(Function& function, Context& context) {
  if (context.specialization.thread_count() == 1 || needs_programs(function)) return;
  Simplifier builder(function);
  Merger merger(builder, context.specialization.threads);
  if (!merger.can_merge()) return;
  merger.run();
  context.merged_threads = std::exchange(context.specialization.threads, {1, 1, 1});
}

void unmerge_position(Builder& build, std::array<int, 3> merged_threads, Values& details) {
  if (merged_threads == std::array{1, 1, 1}) return;
  const std::span position = std::span(details).last(kPositionDetails);
  position.back() = thread_index(build, merged_threads, position);
  for (const int axis : {0, 1, 2})
    position[axis] = build.floor_div(position[axis], build.integer(merged_threads.at(axis)));
}

}  // namespace lanewise::passes::cpu
