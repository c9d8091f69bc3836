#include "passes/cpu/lower_checks.h"

#include <algorithm>

#include "analysis/dependence.h"
#include "analysis/evident_ranges.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/cpu/merge_threads.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using analysis::Interval;
using enum Opcode;

/// Instructions that may pass between two polls: some milliseconds' worth.
constexpr double kQuietInstructions = 1e6;
/// A body this short notices a poll, and runs about as fast as memory can feed it.
constexpr double kLightInstructions = 96;

/// Such a loop ends, at the latest, with the buffer that it walks through.
bool walks_through_memory(const Op& loop) {
  const auto walks = [&](const Op* op) {
    return op->form() == Form::Access && is_true(op->mask()) &&
           analysis::follows_index(op->index(), loop.body());
  };
  return loop.is(For) && std::ranges::any_of(loop.body().ops, walks);
}

/// Each iteration may wait long for the one before, as in following links. A poll then costs
/// nothing, and even a short body may take minutes over a large tensor.
bool may_be_held_up(const Op& loop) {
  const auto is_scalar = [](const Value* value) { return !value->type.is_vector(); };
  return std::ranges::any_of(loop.results, is_scalar) || contains(loop, having(kAtomic));
}

/// `while bits != 0`, with `bits &= bits - 1`.
bool walks_through_bits(const Op& loop) {
  if (!loop.is(While) || loop.results.size() != 1) return false;
  const Op* test = made_by(loop.regions[0]->yields[0], Ne);
  const Op* next = made_by(loop.body().yields[0], And);
  const Op* below = next != nullptr ? made_by(next->operands[1], Add) : nullptr;
  return test != nullptr && test->operands[0] == loop.regions[0]->arguments[0] &&
         constant_integer(test->operands[1]) == 0 && below != nullptr &&
         constant_integer(below->operands[1]) == -1 && below->operands[0] == next->operands[0] &&
         next->operands[0] == loop.body().arguments[0];
}

class CheckLowering : public Rewriter {
 public:
  CheckLowering(Builder& builder, std::array<int, 3> merged_threads)
      : Rewriter(builder), merged_threads_(merged_threads) {}

 private:
  void rewrite(const Op& op) override {
    if (op.is(CheckIndex)) return lower_index_check(op);
    if (op.is(Check) || op.is(Fail)) return report(op.opcode, lookup(op.operands), op.numbers);
    const double before = quiet_;
    if (op.is_loop()) quiet_ = 0;
    copy(op);
    quiet_ += info(op.opcode).cost + 1;
    if (!op.is_loop()) return;

    Op& loop = *build.region->ops.back();
    const std::optional<std::int64_t> trips = most_trips(loop);
    if (trips && quiet_ * static_cast<double>(*trips) <= kQuietInstructions) {
      quiet_ = before + quiet_ * static_cast<double>(*trips);
      return;
    }
    const bool is_light = quiet_ <= kLightInstructions;
    quiet_ += before;
    if (is_light && walks_through_memory(loop) && !may_be_held_up(loop)) {
      quiet_ += kQuietInstructions;
      return;
    }
    const SaveAndRestore inside(build.region, &loop.body());
    build.append(Poll, {});
    // At the end of the body, LLVM would sink the arithmetic past it and run out of registers.
    std::ranges::rotate(loop.body().ops, loop.body().ops.end() - 1);
  }

  std::optional<std::int64_t> most_trips(const Op& loop) {
    if (walks_through_bits(loop)) return bit_size(loop.result()->type.scalar);
    if (const auto exact = constant_trip_count(loop); exact || !loop.is(For)) return exact;
    const std::int64_t step = constant_integer(loop.step()).value_or(0);
    if (step <= 0) return std::nullopt;
    const Interval span{ranges_.of(loop.start()).low, ranges_.of(loop.stop()).high};
    if (!span.is_modest()) return std::nullopt;
    return span.is_empty() ? 0 : range_length(span.low, span.high, step);
  }

  void lower_index_check(const Op& op) {
    Values operands = lookup(op.operands);
    // As unsigned numbers, negative indices are too great.
    Value* inside = build.less(build.cast(operands[1], Scalar::UInt64),
                               build.cast(operands[2], Scalar::UInt64));
    operands[0] = build.bit_or(build.bit_not(operands[0]), inside);
    if (!is_true(operands[0])) report(Check, operands, op.numbers);
  }

  void report(Opcode opcode, Values operands, const Numbers& site) {
    unmerge_position(build, merged_threads_, operands);
    build.append(opcode, operands, {}, site);
  }

  std::array<int, 3> merged_threads_;
  analysis::EvidentRanges ranges_;
  double quiet_ = 0;  ///< Instructions so far in one iteration of the enclosing loop.
};

}  // namespace

void lower_checks(Function& function, std::array<int, 3> merged_threads) {
  ir::Simplifier builder(function);
  CheckLowering(builder, merged_threads).run();
}

}  // namespace lanewise::passes::cpu
