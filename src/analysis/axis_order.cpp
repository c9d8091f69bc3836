#include "analysis/axis_order.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "ir/constant.h"
#include "support/target.h"

namespace lanewise::analysis {
namespace {

using namespace ir;
using enum Opcode;

/// Guesses, for a factor that is known only at run time and for the length of a loop.
constexpr double kUnknownFactor = 256;
constexpr double kLoopWeight = 8;
/// Loads that lie apart can be transposed, and stores are scattered.
constexpr double kStoreWeight = 1.25;
/// What data chooses is often in a table that stays in the cache.
constexpr double kLookUpWeight = 0.125;

/// Estimates how far each value moves for one step along an axis.
class Movement {
 public:
  Movement(const Function& function, Opcode position, int axis)
      : position_(position),
        axis_(axis),
        steps_(function.value_count()),
        is_data_(function.value_count()) {
    visit(*function.body, 1);
  }

  double cost() const { return is_read_ ? cost_ : std::numeric_limits<double>::infinity(); }

  double step(const Value* value) const { return steps_[value->id]; }

 private:
  static double factor(const Value* value) {
    const auto constant = constant_integer(value);
    return constant ? std::fabs(static_cast<double>(*constant)) : kUnknownFactor;
  }

  double result_step(const Op& op) const {
    if (op.is(position_)) return op.numbers[0] == axis_ ? 1 : 0;
    double sum = 0;
    for (const Value* operand : op.operands) sum += step(operand);
    if (op.is(Mul) && !is_float(op.result()->type.scalar)) {
      const Value* left = op.operands[0];
      const Value* right = op.operands[1];
      sum = step(left) * factor(right) + step(right) * factor(left);
    }
    return std::min(op.is(Load) ? sum * kUnknownFactor : sum, 1e18);
  }

  void visit(const Region& region, double weight) {
    for (const Op* op : region.ops) {
      if (op->form() == Form::Access) {
        // A broadcast costs as much as a contiguous access, and far jumps cost about the same.
        const double distance = std::max(step(op->index()), 1.0);
        const double jump = std::min(std::log2(distance), 4.0) + std::log2(distance) / 4;
        const bool looks_up = op->is(Load) && is_data_[op->index()->id];
        cost_ += weight * jump * (looks_up ? kLookUpWeight : op->is(Load) ? 1 : kStoreWeight);
        is_read_ |= step(op->index()) > 0;
      }
      if (op->is(For)) steps_[op->body().arguments[0]->id] = step(op->start());
      for (const Region* inner : op->regions)
        visit(*inner, op->is_loop() ? weight * kLoopWeight : weight);
      if (!op->regions.empty() || op->results.empty()) continue;
      steps_[op->result()->id] = result_step(*op);
      const auto is_data = [&](const Value* used) { return is_data_[used->id]; };
      is_data_[op->result()->id] =
          step(op->result()) > 0 && (op->is(Load) || std::ranges::any_of(op->operands, is_data));
    }
  }

  Opcode position_;
  int axis_;
  std::vector<double> steps_;
  std::vector<bool> is_data_;  ///< Whether it follows from a load that moves.
  double cost_ = 0;
  bool is_read_ = false;
};

}  // namespace

std::array<int, 3> order_axes(const Function& function, Opcode position) {
  std::array<double, 3> costs{};
  for (const int axis : {0, 1, 2}) costs.at(axis) = Movement(function, position, axis).cost();
  std::array<int, 3> order{2, 1, 0};
  std::ranges::stable_sort(order, [&](int a, int b) { return costs.at(a) > costs.at(b); });
  return order;
}

LoopOrder order_programs(const Function& function) {
  const std::array<int, 3> axes = order_axes(function, ProgramId);
  if (contains(*function.body, std::mem_fn(&Op::is_over_threads))) return {axes};
  const Movement across(function, ProgramId, axes[2]);
  for (const int place : {1, 0}) {
    const Movement down(function, ProgramId, axes.at(place));
    const auto parts = [&](const Op& op) {
      return op.is(While) ||
             (op.is(For) && std::ranges::any_of(op.controls(), [&](const Value* bound) {
                return across.step(bound) > 0 || down.step(bound) > 1;
              }));
    };
    const auto is_shared = [&](const Op& op) {
      return op.is(Load) && across.step(op.index()) > 0 && down.step(op.index()) == 0;
    };
    const auto shares = [&](const Op& op) {
      return op.is(For) && !op.results.empty() && contains(op, is_shared);
    };
    const auto transposes = [&](const Op& op) {
      return op.is(Load) && across.step(op.index()) >= kElementsInACacheLine &&
             down.step(op.index()) == 1;
    };
    if (std::isinf(down.cost()) || contains(*function.body, parts)) continue;
    if (contains(*function.body, shares) || contains(*function.body, transposes)) {
      return {{axes.at(1 - place), axes.at(place), axes[2]}, true};
    }
  }
  return {axes};
}

}  // namespace lanewise::analysis
