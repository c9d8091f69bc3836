#include "analysis/running_sums.h"

#include <algorithm>

#include "ir/constant.h"

namespace lanewise::analysis {
namespace {

using namespace ir;
using enum Opcode;

constexpr int kMostOpsFollowed = 200;

class SumFinder {
 public:
  RunningSum sum;

  bool follow_loop(const Op& loop, std::size_t position) {
    if (!loop.is(For) || constant_integer(loop.step()).value_or(0) <= 0) return false;
    const Value* carried = loop.body().carried()[position];
    loops_.push_back(&loop);
    const bool is_sum = follow(loop.body().yields[position], carried);
    loops_.pop_back();
    sum.partial_sums.push_back(carried);
    sum.partial_sums.push_back(loop.results[position]);
    return is_sum;
  }

 private:
  /// Whether `value` is `carried` plus terms. If not, nothing is recorded.
  bool follow(const Value* value, const Value* carried) {
    if (value == carried) return true;
    const Op* op = value->producer;
    if (op == nullptr || !is_defined_in(value, *carried->region) || --budget_ < 0) return false;
    if (std::ranges::count(sum.partial_sums, value) != 0) return true;
    const RunningSum before = sum;
    if (!follow_op(*op, value, carried)) {
      sum = before;
      return false;
    }
    sum.partial_sums.push_back(value);
    return true;
  }

  bool follow_op(const Op& op, const Value* value, const Value* carried) {
    const std::size_t at = position_in(op.results, value);
    const auto either = [&](std::array<Value*, 2> sides) {
      const auto [first, second] = sides;
      const bool is_first = follow(first, carried);
      const bool is_second = follow(second, carried);
      if (is_first != is_second) sum.choices.push_back(is_first ? second : first);
      return is_first || is_second;
    };
    if (op.is(Select) || op.is(If)) return either(sides_of(value));
    if (op.is(Min) || op.is(Max)) return either({op.operands[0], op.operands[1]});
    if (op.is(For)) return follow(op.initial()[at], carried) && follow_loop(op, at);
    for (const std::size_t side : {0, 1}) {
      if (!op.is(Add) || !follow(op.operands[side], carried)) continue;
      sum.terms.push_back({op.operands[1 - side], loops_});
      return true;
    }
    return false;
  }

  std::vector<const Op*> loops_;
  int budget_ = kMostOpsFollowed;
};

}  // namespace

std::optional<RunningSum> find_running_sum(const Op& loop, std::size_t position) {
  SumFinder finder;
  return finder.follow_loop(loop, position) ? std::optional(std::move(finder.sum)) : std::nullopt;
}

}  // namespace lanewise::analysis
