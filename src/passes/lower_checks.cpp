#include "passes/lower_checks.h"

#include <algorithm>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "passes/simplifier.h"

namespace lanewise::passes {
namespace {

using namespace ir;
using enum Opcode;

/// Instructions that may pass between two polls: some milliseconds' worth.
constexpr double kQuietInstructions = 1e6;

class CheckLowering : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Op& op) override {
    if (op.is(CheckIndex)) return lower_index_check(op);
    const double before = quiet_;
    if (op.is_loop()) quiet_ = 0;
    copy(op);
    quiet_ += info(op.opcode).cost + 1;
    if (!op.is_loop()) return;

    Op& loop = *build.region->ops.back();
    const auto trips = constant_trip_count(loop);
    if (trips && quiet_ * static_cast<double>(*trips) <= kQuietInstructions) {
      quiet_ = before + quiet_ * static_cast<double>(*trips);
      return;
    }
    quiet_ += before;
    Region* const outer = build.region;
    build.region = &loop.body();
    build.append(Poll, {});
    // At the end of the body, LLVM would sink the arithmetic past it and run out of registers.
    std::ranges::rotate(loop.body().ops, loop.body().ops.end() - 1);
    build.region = outer;
  }

  void lower_index_check(const Op& op) {
    Values operands = lookup(op.operands);
    // As unsigned numbers, negative indices are too great.
    Value* inside = build.less(build.cast(operands[1], Scalar::UInt64),
                               build.cast(operands[2], Scalar::UInt64));
    operands[0] = build.bit_or(build.bit_not(operands[0]), inside);
    if (!is_true(operands[0])) build.append(Check, operands, {}, op.numbers);
  }

  double quiet_ = 0;  ///< Instructions so far in one iteration of the enclosing loop.
};

}  // namespace

void lower_checks(Function& function) {
  Simplifier builder(function);
  CheckLowering(builder).run();
}

}  // namespace lanewise::passes
