#include "runtime/array_program.h"

#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "ir/printer.h"
#include "runtime/cpu_executable.h"
#include "runtime/float_mode.h"
#include "runtime/running.h"
#include "runtime/thread_count.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::runtime {

ArrayProgram::ArrayProgram(graph::Graph graph)
    : graph_(std::move(graph)), written_(graph::written_arguments(graph_)) {}

bool ArrayProgram::accepts(std::span<const Argument> arguments,
                           graph::SymbolValues& symbols) const {
  const InlineArray<graph::Actual, kUsualParameters> actuals(arguments.size());
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const graph::Parameter& parameter = graph_.arguments[index];
    if (const View* view = arguments[index].view) {
      if (view->dtype != graph_.buffers[parameter.buffer].dtype) return false;
      actuals[index].shape = view->extents();
    } else if (parameter.kind == graph::Parameter::Kind::Integer) {
      actuals[index].integer = arguments[index].integer;
    }
  }
  return graph::bind_symbols(graph_, actuals.span(), thread_count(), symbols);
}

void ArrayProgram::check(std::span<const Argument> arguments, graph::SymbolValues& symbols) const {
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (!written_[index]) continue;
    const View& view = *arguments[index].view;
    // PyTorch's `expand` and `unfold` give such views, and do not mark them read-only.
    if (!view.read_only && !may_repeat_elements(view)) continue;
    const std::string start =
        concat("cannot assign to '", graph_.arguments[index].name, "', which ");
    if (view.read_only) throw ReadOnlyError(start + "is read-only");
    throw Error(ErrorKind::Launch, start + "repeats its elements, or has axes that interleave", {},
                "Pass a copy.");
  }
  graph::check_windows(graph_, symbols);
}

std::vector<graph::Overlap> find_overlaps(std::span<const Argument> arguments,
                                          const std::vector<bool>& written) {
  std::vector<graph::Overlap> overlaps;
  for (int second = 0; second < std::ssize(arguments); ++second) {
    if (arguments[second].view == nullptr) continue;
    for (int first = 0; first < second; ++first) {
      if (arguments[first].view == nullptr || !(written[first] || written[second])) continue;
      const View& a = *arguments[first].view;
      const View& b = *arguments[second].view;
      if (may_overlap(a, b)) overlaps.push_back({first, second, has_same_elements(a, b)});
    }
  }
  return overlaps;
}

ArrayProgram::Lowering& ArrayProgram::lower(Device& device, std::span<const Argument> arguments,
                                            MachineFinder find_machine) {
  std::vector<graph::Overlap> overlaps = find_overlaps(arguments, written_);
  const int configuration = device.configuration();
  for (const auto& known : lowerings_) {
    if (known->device == &device && known->configuration == configuration &&
        known->overlaps == overlaps) {
      return *known;
    }
  }
  fusion::Plan plan = fusion::lower(graph_, overlaps, find_machine(device));
  std::map<std::string, std::shared_ptr<LaunchTable>> by_code;
  auto stages = mapped(plan.stages, [&](const fusion::Stage& stage) {
    auto& table = by_code[ir::print(*stage.function, ir::Locations::Show, ir::Names::Omit)];
    if (!table) table = std::make_shared<LaunchTable>(stage.function);
    return table;
  });
  return *lowerings_.emplace_back(std::make_unique<Lowering>(
      Lowering{&device, configuration, std::move(overlaps), std::move(plan), std::move(stages)}));
}

std::vector<Tensor> ArrayProgram::allocate_temporaries(const Lowering& lowering,
                                                       const graph::SymbolValues& symbols) {
  return mapped(lowering.plan.temporaries, [&](const fusion::Temporary& temporary) {
    const std::array shape{graph::evaluate(temporary.length, symbols)};
    return Tensor::allocate(*lowering.device, temporary.dtype, shape, Contents::Undefined);
  });
}

void ArrayProgram::compile_stages(Lowering& lowering, const Operands& operands) {
  lowering.has_been_compiled = true;
  const int threads = std::min(thread_count(), static_cast<int>(lowering.stages.size()));
  if (threads < 2) return;
  std::multimap<std::size_t, std::function<void()>> by_length;
  std::set<const Executable*> seen;
  for (std::size_t stage = 0; stage < lowering.stages.size(); ++stage) {
    WordBuffer buffer;
    const auto executable = resolve(lowering, stage, operands, buffer).executable;
    if (dynamic_cast<const CpuExecutable*>(executable.get()) == nullptr) return;
    if (!seen.insert(executable.get()).second) continue;
    const std::vector<std::int64_t> words(buffer.span().begin(), buffer.span().end());
    by_length.emplace(executable->function().value_count(), [executable, words] {
      const DefaultFloatMode mode;
      executable->choose(words);
    });
  }
  const auto jobs = std::views::values(by_length);
  embedder.compile_together({jobs.begin(), jobs.end()}, threads);
}

const LaunchTable::Entry& ArrayProgram::resolve(Lowering& lowering, std::size_t stage,
                                                const Operands& operands, WordBuffer& words) {
  using Kind = fusion::Source::Kind;
  const fusion::Stage& planned = lowering.plan.stages[stage];
  const InlineArray<Argument, kUsualParameters> values(planned.sources.size());
  for (std::size_t index = 0; index < planned.sources.size(); ++index) {
    const fusion::Source& source = planned.sources[index];
    Argument& value = values[index];
    switch (source.kind) {
      case Kind::Argument: value = operands.arguments[source.position]; break;
      case Kind::Result: value.view = operands.results[source.position]; break;
      case Kind::Temporary: value.view = &operands.temporaries[source.position].view(); break;
      case Kind::Integer:
        value.view = nullptr;
        value.integer = graph::evaluate(source.size, operands.symbols);
        break;
    }
  }
  const Grid grid{.programs = {graph::evaluate(planned.programs, operands.symbols), 1, 1},
                  .threads = {planned.threads, 1, 1}};
  return lowering.stages[stage]->resolve(*lowering.device, grid, values.span(), words);
}

}  // namespace lanewise::runtime
