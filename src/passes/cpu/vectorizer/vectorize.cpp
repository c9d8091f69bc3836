#include "passes/cpu/vectorizer/vectorize.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "passes/common/apply_facts.h"
#include "passes/common/remove_dead_code.h"
#include "passes/cpu/loop_over_programs.h"
#include "passes/cpu/tabulate_invariants.h"
#include "passes/cpu/vectorizer/inner_programs.h"
#include "passes/cpu/vectorizer/planner.h"
#include "passes/cpu/vectorizer/vector_loop.h"
#include "support/text.h"

namespace lanewise::passes::cpu::vectorizer {
namespace {

using namespace ir;
using analysis::Facts;
using enum Opcode;

/// In place, since the facts know the function by its values.
void drop_proved_checks(Region& region, const Facts& facts, Context& context) {
  std::erase_if(region.ops, [&](const Op* op) {
    for (Region* inner : op->regions) drop_proved_checks(*inner, facts, context);
    if (!op->is(CheckIndex)) return false;
    const Facts::Proved proved = facts.in_bounds(op->numbers[0]);
    const char* manner = proved == Facts::Proved::No         ? "checked as the kernel runs"
                         : proved == Facts::Proved::AtLaunch ? "proved in bounds at launch"
                                                             : "proved in bounds at compile time";
    const auto site = static_cast<std::size_t>(op->numbers[0]);
    if (site < context.sites.size()) {
      context.remarks.push_back(
          {RemarkKind::Bounds, op->location,
           concat("the index into ", context.sites[site].text, " is ", manner)});
    }
    return proved != Facts::Proved::No;
  });
}

/// Puts constants in the place of integers that can have only one value.
void fix_known_integers(Function& function, Region& region, const Facts& facts) {
  for (Op* op : region.ops) {
    for (Region* inner : op->regions) fix_known_integers(function, *inner, facts);
    for (Value*& operand : op->operands) {
      if (operand->type == kInt && facts.range(operand).is_exact())
        operand = function.constant(kInt, static_cast<std::uint64_t>(facts.range(operand).low));
    }
    if (op->has(kCommutes) && op->operands[0]->is_constant)
      std::swap(op->operands[0], op->operands[1]);
  }
}

/// "programs" or "threads"; null for a loop within one thread.
const char* axis_name(const Op& loop) {
  if (loop.is(While)) return nullptr;
  switch (loop.loop_kind()) {
    case LoopKind::Programs: {
      const std::optional<TaskAxis> over = task_axis(loop);
      return over && over->threads > 1 ? "threads" : "programs";
    }
    case LoopKind::Threads:
    case LoopKind::SimdGroups: return "threads";
    default: return nullptr;
  }
}

class Vectorizer : public Rewriter {
 public:
  Vectorizer(Builder& builder, const Facts& facts, Context& context, Planner::Loops edges)
      : Rewriter(builder),
        facts_(facts),
        context_(context),
        uses_(builder.function),
        written_(builder.function, *builder.function.body),
        planner_(builder.function, context, facts, uses_, std::move(edges)) {}

 private:
  void rewrite(const Op& op) override {
    if (op.is_loop()) return rewrite_loop(op);
    if (op.form() == Form::Access && !build.function.name_of(op.buffer()).empty()) {
      const char* verb = op.is(Load) ? "load from " : op.is(Store) ? "store to " : "atomic on ";
      remark(RemarkKind::Access, op,
             concat(verb, build.function.name_of(op.buffer()), " is scalar"));
    }
    copy(op);
  }

  void remark(RemarkKind kind, const Op& op, std::string text) {
    context_.remarks.push_back({kind, op.location, std::move(text)});
  }

  void rewrite_loop(const Op& loop) {
    const LoopPlan& plan = planner_.plan(loop);
    const char* axis = axis_name(loop);
    if (plan.vector_cost > 0) weigh(loop, plan);
    if (!plan.form) {
      const bool inner_is_vector = contains(loop.body(), [&](const Op& inner) {
        return inner.is_loop() && planner_.plan(inner).form.has_value();
      });
      if (!inner_is_vector && (!task_axis(loop) || loop.loop_kind() == LoopKind::Programs)) {
        const std::string subject =
            axis != nullptr ? concat("from here, ", axis, " stay") : "the loop stays";
        remark(RemarkKind::Scalar, loop, concat(subject, " scalar: ", plan.obstacle));
      }
      return copy(loop);
    }
    if (plan.fewest_programs <= 1) return widen_loop(loop, plan);

    // The grid decides, and not the task, so that the number of CPU threads changes no result.
    const auto grid_axis = task_axis(loop)->axis;
    Value* is_enough =
        build.less_equal(build.integer(plan.fewest_programs), build.query(NumGroups, grid_axis));
    const auto together = [&] {
      widen_loop(loop, plan);
      return Values{};
    };
    build.branch(is_enough, together, [&] { return run_one_by_one(loop); });
    remark(RemarkKind::Vectorized, loop,
           concat("in a grid of fewer than ", plan.fewest_programs, ", programs run one by one"));
  }

  void weigh(const Op& loop, const LoopPlan& plan) {
    const char* axis = axis_name(loop);
    const auto percent = std::llround(std::min(100 * plan.vector_cost / plan.scalar_cost, 1e6));
    remark(RemarkKind::Cost, loop,
           concat("with vectors across ", axis != nullptr ? axis : "its iterations", ", about ",
                  std::max(percent, 1LL), "% of the instructions of the best other plan"));
  }

  /// It leaves no remarks, which would contradict those of the vector form.
  Values run_one_by_one(const Op& loop) {
    Remarks remarks = std::exchange(context_.remarks, {});
    const auto body = [&](Value* program, const Values&) {
      return inline_region(loop.body(), Values{program});
    };
    build.for_loop(lookup(loop.start()), lookup(loop.stop()), loop.step(), {}, body);
    context_.remarks = std::move(remarks);
    return {};
  }

  void widen_loop(const Op& loop, const LoopPlan& plan) {
    const char* axis = axis_name(loop);
    const BundleShape shape = plan.form->shape;
    const std::string parts =
        shape.pieces > 1 ? concat(", as ", shape.pieces, " vectors of ", shape.lanes) : "";
    const std::string subject =
        axis != nullptr ? concat("from here, vectorised across ", axis) : "the loop is vectorised";
    remark(RemarkKind::Vectorized, loop, concat(subject, ": ", shape.width(), " lanes", parts));
    if (const std::optional<TaskAxis> over = task_axis(loop);
        over && loop.loop_kind() == LoopKind::Programs) {
      context_.granule = shape.lanes / std::gcd(shape.lanes, over->threads);
      context_.width = shape.width() / std::gcd(shape.width(), over->threads);
    }
    const auto uniformity = analysis::Uniformity::among_iterations(loop);
    std::unordered_map<const Op*, LoopRuns> runs;
    const Widening widening{loop,     context_.target, facts_,           uses_,
                            written_, uniformity,      context_.remarks, runs};
    const auto outer = [&](Value* value) { return lookup(value); };
    bind(loop.results, VectorLoop(build, widening, loop, *plan.form, outer).build_whole());
  }

  const Facts& facts_;
  Context& context_;
  analysis::Uses uses_;
  WrittenBuffers written_;
  Planner planner_;
};

void vectorize_with(Function& function, Facts facts, Context& context) {
  drop_proved_checks(*function.body, facts, context);
  apply_facts(function, facts);
  fix_known_integers(function, *function.body, facts);
  for (const Parameter& scalar : function.parameters) {
    if (scalar.value->type != kInt || !facts.range(scalar.value).is_exact()) continue;
    context.remarks.push_back(
        {RemarkKind::Vectorized,
         function.body->ops.empty() ? Location{} : function.body->ops.back()->location,
         concat("this code is compiled for the value ", facts.range(scalar.value).low, " of ",
                scalar.name)});
  }
  remove_dead_code(function);
  tabulate_invariants(function, context.remarks);
  Planner::Loops edges = part_inner_programs(function, facts, context.remarks);
  remove_dead_code(function);
  ir::Simplifier builder(function);
  Vectorizer(builder, facts, context, std::move(edges)).run();
}

}  // namespace

void vectorize(Function& function, Context& context) {
  if (context.facts != nullptr) return vectorize_with(function, *context.facts, context);
  const analysis::RangeGraph graph(function, ArgumentWords(function));
  vectorize_with(function, analysis::ClaimList(function, graph).assume({}), context);
}

}  // namespace lanewise::passes::cpu::vectorizer
