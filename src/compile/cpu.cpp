#include "compile/cpu.h"

#include <set>
#include <tuple>

#include "analysis/facts.h"
#include "analysis/work.h"
#include "emit/llvm/emitter.h"
#include "ir/failure.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/rewriter.h"
#include "passes/cpu/pipeline.h"

namespace lanewise::compile {
namespace {

ir::Function prepare(const ir::Function& kernel, passes::Context& context) {
  ir::Function function = ir::clone(kernel);
  passes::run_passes(passes::cpu::preparing_passes(), function, context);
  // A clone numbers its values as every later clone will, which the facts rely on.
  return ir::clone(function);
}

/// A loop's body is widened more than once, and each time says the same.
passes::Remarks without_repeats(passes::Remarks remarks) {
  std::set<std::tuple<int, int, std::string>> said;
  std::erase_if(remarks, [&](const passes::Remark& remark) {
    return !said.emplace(remark.location.file, remark.location.line, remark.text).second;
  });
  return remarks;
}

}  // namespace

struct PreparedCpuKernel::State {
  State(const ir::Function& kernel, const ir::Specialization& specialization, Target target)
      : context{specialization, std::move(target)}, function(prepare(kernel, context)) {
    // A stage of a fused function must serve every size.
    if (function.is_stage) return;
    claims.guess_small_scalars(function);
    claims.guess_tables(function);
  }

  passes::Context context;
  ir::Function function;
  ir::ArgumentWords words{function};
  analysis::RangeGraph ranges{function, words};
  analysis::ClaimList claims{function, ranges};
  analysis::WorkModel work{function, ranges};
};

PreparedCpuKernel::PreparedCpuKernel(const ir::Function& kernel,
                                     const ir::Specialization& specialization, Target target)
    : state_(std::make_unique<State>(kernel, specialization, std::move(target))) {}

PreparedCpuKernel::~PreparedCpuKernel() = default;

const ir::Function& PreparedCpuKernel::function() const {
  return state_->function;
}
const ir::ArgumentWords& PreparedCpuKernel::words() const {
  return state_->words;
}
const ir::Sites& PreparedCpuKernel::sites() const {
  return state_->context.sites;
}
std::array<int, 3> PreparedCpuKernel::axis_order() const {
  return state_->context.loop_order.axes;
}
bool PreparedCpuKernel::runs_by_columns() const {
  return state_->context.loop_order.by_columns;
}
std::array<int, 3> PreparedCpuKernel::slices() const {
  return state_->context.slices;
}
std::array<std::int64_t, 3> PreparedCpuKernel::whole_box(
    std::span<const std::int64_t> words) const {
  const auto [x, y, z] = slices();
  return {words[0] * x, words[1] * y, words[2] * z};
}
const passes::Updates& PreparedCpuKernel::updates() const {
  return state_->context.updates;
}
const analysis::RangeGraph& PreparedCpuKernel::ranges() const {
  return state_->ranges;
}
const analysis::ClaimList& PreparedCpuKernel::claims() const {
  return state_->claims;
}
const analysis::WorkModel& PreparedCpuKernel::work() const {
  return state_->work;
}

Proof PreparedCpuKernel::prove(std::span<const std::int64_t> arguments) const {
  const std::vector<analysis::Interval> ranges = state_->ranges.for_launch(arguments);
  const analysis::Work work = state_->work.estimate(ranges);
  return {state_->claims.prove(ranges), work.operations, work.flops, work.bytes,
          state_->claims.guesses()};
}

Variant PreparedCpuKernel::lower(const Claims& claims, bool prints_ir) const {
  const analysis::Facts facts = state_->claims.assume(claims);
  passes::Context context = state_->context;
  context.facts = &facts;
  ir::Function function = ir::clone(state_->function);
  passes::run_passes(passes::cpu::vectorizing_passes(), function, context);
  std::string vectorized = prints_ir ? ir::print(function) : "";
  passes::run_passes(passes::cpu::finishing_passes(), function, context);
  emit::llvm::Module module = emit::llvm::emit(function, context.target);
  return {.name = function.name,
          .plan = {module.scratch_bytes, context.granule, context.width},
          .llvm = std::move(module.text),
          .ir = std::move(vectorized),
          .remarks = without_repeats(std::move(context.remarks))};
}

std::string PreparedCpuKernel::format_print(const RtTask& task) const {
  return ir::format_print(sites().at(task.site), task.details);
}

Error PreparedCpuKernel::describe_failure(const RtTask& task) const {
  return ir::describe_failure(function(), sites().at(task.site), task.details);
}

std::pair<std::string, std::int64_t> emit_task(const std::string& text, const std::string& target) {
  ir::Function function = ir::parse(text);
  passes::Context context{.target = Target::named(target)};
  passes::run_passes(passes::cpu::finishing_passes(), function, context);
  emit::llvm::Module emitted = emit::llvm::emit(function, context.target);
  return {std::move(emitted.text), emitted.scratch_bytes};
}

}  // namespace lanewise::compile
