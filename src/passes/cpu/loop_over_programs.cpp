#include "passes/cpu/loop_over_programs.h"

#include <algorithm>
#include <numeric>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/cpu/interior.h"
#include "passes/cpu/vectorizer/neighbours.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// No launch lasts until a position comes this far, and a bound within it cannot wrap.
constexpr std::int64_t kFarthestPosition = std::int64_t{1} << 62;
constexpr int kDeepestEdge = 16;
/// Merged threads in a slice: a bundle of vectors, and the rows that are jammed.
constexpr int kSliceWidth = 64;
constexpr int kSliceHeight = 4;

bool is_same_for_all_programs(const Value* value, int depth = 0) {
  const Op* op = value->producer;
  if (op == nullptr) return value->region == nullptr;
  return depth < kDeepestEdge && op->has(kPure) && !op->is(ProgramId) &&
         std::ranges::all_of(
             op->operands,
             [&](const Value* operand) { return is_same_for_all_programs(operand, depth + 1); });
}

class Wrapper : public Rewriter {
 public:
  Wrapper(Builder& builder, const Context& context)
      : Rewriter(builder),
        threads_(context.merged_threads),
        slices_(context.slices),
        order_(context.loop_order) {}

  void wrap_function(const Region* ahead) {
    const Region& old = *(program_ = &build.begin_body());
    // Remarks about these loops stand at the line that first asks for the program's position.
    contains(old, [&](const Op& op) {
      build.location = op.location;
      return op.is(ProgramId) && op.numbers[0] == order_.axes[2];
    });
    for (const int axis : order_.axes) {
      starts_.at(axis) = bound(TaskBegin, axis);
      stops_.at(axis) = bound(TaskEnd, axis);
    }
    if (ahead != nullptr) wrap(*ahead, 0, LoopKind::Independent);
    trim(old);
    wrap(old, 0, LoopKind::Programs);
  }

 private:
  Value* bound(Opcode query, int axis) {
    if (build.function.is_stage && axis > 0) return build.integer(query == TaskBegin ? 0 : 1);
    const int threads = threads_.at(axis);
    const int slices = slices_.at(axis);
    // It never changes a task's bound, but lets the range analysis know it.
    Value* programs = build.min(build.query(NumGroups, axis), build.integer(INT64_MAX / threads));
    Value* most = build.sub(build.mul(programs, build.integer(slices)),
                            build.integer(query == TaskBegin ? 1 : 0));
    return build.mul(build.min(build.query(query, axis), most), build.integer(threads / slices));
  }

  /// Moves what it can of the guards around all of a program's work into the loops' bounds.
  void trim(const Region& region) {
    const Op* guard = find_sole_guard(region);
    for (const int side : {0, 1}) {
      if (guard == nullptr || !guard->regions[1 - side]->ops.empty()) continue;
      trim_to(guard->operands[0], side == 0);
      trim(*guard->regions[side]);
    }
  }

  void trim_to(const Value* condition, bool holds, int depth = 0) {
    const Op* op = condition->producer;
    if (op == nullptr || depth == kDeepestEdge || outcomes_.contains(op)) return;
    if (op->is(Not) || op->is(holds ? And : Or)) {
      for (const Value* part : op->operands) trim_to(part, holds != op->is(Not), depth + 1);
    }
    if (!op->is(Lt) && !op->is(Le)) return;
    for (const int side : {0, 1}) {
      const auto [position, offset] = vectorizer::split_constant(op->operands[side]);
      const Op* query = made_by(position, ProgramId);
      if (query == nullptr || !is_same_for_all_programs(op->operands[1 - side])) continue;
      const auto axis = static_cast<int>(query->numbers[0]);
      const bool is_stop = holds == (side == 0);
      // Vectors begin where the task does.
      if (!is_stop && axis == order_.axes[2]) return;
      const std::int64_t shift = (op->is(Le) == (side == 0) ? 1 : 0) - offset;
      Value* edge = evaluate(op->operands[1 - side]);
      if (shift != 0) {
        edge = build.max(build.min(edge, build.integer(kFarthestPosition)),
                         build.integer(-kFarthestPosition));
      }
      Value*& end = (is_stop ? stops_ : starts_).at(axis);
      end = build.apply(is_stop ? Min : Max, {end, build.add(edge, build.integer(shift))});
      outcomes_[op] = holds;
    }
  }

  Value* evaluate(Value* old) { return compute_ahead(build, *this, *program_, old); }

  void wrap(const Region& program, std::size_t depth, LoopKind innermost) {
    const std::size_t place = order_.by_columns && depth > 0 ? 3 - depth : depth;
    const int axis = order_.axes.at(place);
    const auto body = [&](Value* index) {
      positions_.at(axis) = index;
      if (depth < 2) return wrap(program, depth + 1, innermost);
      inline_region(program);
    };
    if (build.function.is_stage && axis > 0 && place != 2) return body(starts_.at(axis));
    build.for_each(starts_.at(axis), stops_.at(axis), build.integer(1), body,
                   place == 2 ? innermost : LoopKind::Independent);
  }

  void rewrite(const Op& op) override {
    if (op.is(ProgramId)) return bind(op.result(), positions_.at(op.numbers[0]));
    if (const auto known = outcomes_.find(&op); known != outcomes_.end()) {
      return bind(op.result(), build.boolean(known->second));
    }
    copy(op);
  }

  const Region* program_ = nullptr;
  std::array<int, 3> threads_;
  std::array<int, 3> slices_;
  analysis::LoopOrder order_;
  std::array<Value*, 3> starts_{};
  std::array<Value*, 3> stops_{};
  std::array<Value*, 3> positions_{};
  std::unordered_map<const Op*, bool> outcomes_;
};

}  // namespace

void loop_over_programs(Function& function, Context& context) {
  std::vector<Op*>& ops = function.body->ops;
  const bool has_ahead = !ops.empty() && ops[0]->is(If) && ops[0]->text == kAhead;
  const Region* ahead = has_ahead ? ops[0]->regions[0] : nullptr;
  if (has_ahead) ops.erase(ops.begin());
  context.loop_order = analysis::order_programs(function);
  for (const int axis : {0, 1, 2}) {
    const int threads = context.merged_threads.at(axis);
    const bool is_inner = axis == context.loop_order.axes[2];
    const int slice = std::gcd(threads, is_inner ? kSliceWidth : kSliceHeight);
    // One thread's check ahead vouches for the loads of others in its program.
    context.slices.at(axis) = slice > 1 && !has_ahead ? threads / slice : 1;
  }
  ir::Simplifier builder(function);
  Wrapper(builder, context).wrap_function(ahead);
}

std::optional<TaskAxis> task_axis(const Op& loop) {
  if (!loop.is(For)) return std::nullopt;
  const Op* op = loop.start()->producer;
  int threads = 1;
  for (; op != nullptr && (op->is(Max) || op->is(Mul) || op->is(Min));
       op = op->operands[0]->producer) {
    if (op->is(Mul)) threads = static_cast<int>(op->operands[1]->bits);
  }
  if (op == nullptr || !op->is(TaskBegin)) return std::nullopt;
  return TaskAxis{static_cast<int>(op->numbers[0]), threads};
}

}  // namespace lanewise::passes::cpu
