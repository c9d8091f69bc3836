#include "passes/cpu/merge_threads.h"

#include <algorithm>

#include "analysis/affine.h"
#include "analysis/uniformity.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using analysis::Affine;
using enum Opcode;

/// A check ends with its program's three positions and its thread's index.
constexpr std::size_t kPositionDetails = 4;

std::span<Value* const> without_position(const Op& op) {
  const bool is_check = op.is(Check) || op.is(CheckIndex);
  return std::span(op.operands).first(op.operands.size() - (is_check ? kPositionDetails : 0));
}

bool needs_programs(const Function& function) {
  const auto uniformity = analysis::Uniformity::across_barriers(function);
  // A loop that a program runs once would run again for each vector of its threads.
  const auto is_shared_work = [&](const Op* op) {
    return uniformity.runs_once(*op) && contains(*op, std::mem_fn(&Op::is_loop));
  };
  const auto meets = [](const Op& op) {
    return op.has(kProgramWide) || analysis::needs_lock_step(op) || op.is(SharedArray) ||
           op.is(Report) || (op.is(While) && analysis::may_spin(op));
  };
  return contains(*function.body, meets) || std::ranges::any_of(function.body->ops, is_shared_work);
}

class Merger : public Rewriter {
 public:
  Merger(Builder& builder, std::array<int, 3> threads) : Rewriter(builder), threads_(threads) {}

  /// Whether every value that is not whole serves only in sums.
  bool can_merge() {
    const auto is_part = [&](const Value* value) { return !is_whole(value); };
    return !contains(*build.function.body, [&](const Op& op) {
      const auto yields_part = [&](const Region* each) {
        return std::ranges::any_of(each->yields, is_part);
      };
      return std::ranges::any_of(op.regions, yields_part) ||
             (!is_sum(op) && std::ranges::any_of(without_position(op), is_part));
    });
  }

 private:
  bool is_sum(const Op& op) {
    if (!op.has(kPure) || op.result()->type != kInt) return false;
    return forms_.of(op.result()).factor_of(analysis::AffineValues::unknown(op.result())) == 0;
  }

  template <typename Visit>
  void for_each_term(const Value* value, const Visit& visit) {
    const Affine form = forms_.of(value);
    forms_.all_unknowns(form, [&](const Value* unknown) {
      visit(unknown, form.factor_of(analysis::AffineValues::unknown(unknown)));
      return true;
    });
  }

  /// Whether the value is the same for any program and thread that have one merged position.
  bool is_whole(const Value* value) {
    if (value->type != kInt) return true;
    std::array<std::int64_t, 3> excess{};
    bool has_index = false;
    for_each_term(value, [&](const Value* unknown, std::int64_t factor) {
      has_index |= made_by(unknown, ThreadIndex) != nullptr;
      if (const Op* program = made_by(unknown, ProgramId)) {
        if (threads_.at(program->numbers[0]) > 1) excess.at(program->numbers[0]) += factor;
      } else if (const Op* thread = made_by(unknown, LocalId)) {
        excess.at(thread->numbers[0]) -= factor * threads_.at(thread->numbers[0]);
      }
    });
    return !has_index && excess == std::array<std::int64_t, 3>{};
  }

  void rewrite(const Op& op) override {
    if (op.is(ThreadIndex) || op.is(LocalId)) return bind(op.result(), build.integer(0));
    const auto is_part = [&](const Value* value) { return !is_whole(value); };
    if (!is_sum(op) || !is_whole(op.result()) || std::ranges::none_of(op.operands, is_part)) {
      return copy(op);
    }
    Value* sum = build.integer(0);
    Value* position = build.integer(forms_.of(op.result()).constant);
    for_each_term(op.result(), [&](const Value* unknown, std::int64_t factor) {
      const Op* program = made_by(unknown, ProgramId);
      if (const Op* thread = made_by(unknown, LocalId)) {
        Value* merged = build.query(ProgramId, static_cast<int>(thread->numbers[0]));
        position = build.add(position, build.mul(merged, build.integer(factor)));
      } else if (program == nullptr || threads_.at(program->numbers[0]) == 1) {
        // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the function owns it.
        sum = build.add(sum, build.mul(lookup(const_cast<Value*>(unknown)), build.integer(factor)));
      }
    });
    bind(op.result(), build.add(sum, position));
  }

  std::array<int, 3> threads_;
  analysis::AffineValues forms_;
};

}  // namespace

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
  Value* thread = build.integer(0);
  for (const int axis : {2, 1, 0}) {
    Value* threads = build.integer(merged_threads.at(axis));
    thread = build.add(build.mul(thread, threads), build.mod(position[axis], threads));
    position[axis] = build.floor_div(position[axis], threads);
  }
  position.back() = thread;
}

}  // namespace lanewise::passes::cpu
