#include "export/lowerings.h"

#include <algorithm>
#include <utility>

namespace lanewise::exporting {
namespace {

using graph::Overlap;
using graph::Size;

/// Every pair that would be a conflict if it shared memory.
std::vector<Overlap> possible_overlaps(const Subject& subject) {
  std::vector<Overlap> overlaps;
  const std::vector<Parameter>& parameters = subject.parameters;
  const auto is_input = [](Role role) { return role == Role::Read || role == Role::Written; };
  for (int second = 0; second < std::ssize(parameters); ++second) {
    for (int first = 0; first <= second; ++first) {
      const Role a = parameters[first].role;
      const Role b = parameters[second].role;
      if (!is_input(a) || !is_input(b) || (a == Role::Read && b == Role::Read)) continue;
      // A fused function refuses to assign to an array that repeats its elements.
      if (first == second && (!subject.kernel || parameters[first].strides.empty())) continue;
      overlaps.push_back({first, second, false});
    }
  }
  return overlaps;
}

/// Is told of a function's parameters in order.
class StageBuilder {
 public:
  StageBuilder(ir::SourceKernel kernel, const std::array<Size, 3>& grid, std::array<int, 3> threads)
      : stage_{std::move(kernel), {threads}} {
    add_sizes(grid);
  }

  void add_scalar(Word word) {
    stage_.words.push_back(std::move(word));
    stage_.specialization.layouts.emplace_back();
    positions_.push_back(graph::kNone);
  }

  void add_array(Word address, const SymbolicView& operand) {
    const bool is_strided = !operand.strides.empty();
    const bool has_axes =
        is_strided || stage_.kernel.function->parameters[positions_.size()].rank >= 0;
    const int rank = is_strided ? static_cast<int>(operand.sizes.size()) : -1;
    stage_.specialization.layouts.push_back({is_strided, rank});
    positions_.push_back(address.kind == Word::Kind::Parameter ? address.position : graph::kNone);
    stage_.words.push_back(std::move(address));
    stage_.words.push_back({.size = graph::product(operand.sizes)});
    if (has_axes) add_sizes(operand.sizes);
    add_sizes(operand.strides);
  }

  void add_parameter(const Subject& subject, const Trace& trace, int position) {
    const Word word{Word::Kind::Parameter, position};
    if (subject.parameters[position].is_array()) {
      add_array(word, trace.operands[position]);
    } else {
      add_scalar(word);
    }
  }

  Stage finish(const Subject& subject, const Trace& trace, std::span<const Overlap> overlaps) {
    const auto index_of = [&](int position) {
      return static_cast<int>(std::ranges::find(positions_, position) - positions_.begin());
    };
    for (const Overlap& overlap : overlaps) {
      const int first = index_of(overlap.first);
      const int second = index_of(overlap.second);
      if (std::max(first, second) == std::ssize(positions_)) continue;
      runtime::join_overlaps(stage_.specialization.layouts, first, second, !overlap.same_elements);
    }
    for (const Word& word : stage_.words) {
      stage_.example.push_back(word.kind == Word::Kind::Parameter
                                   ? subject.parameters[word.position].example
                                   : graph::evaluate(word.size, trace.examples));
    }
    return std::move(stage_);
  }

 private:
  void add_sizes(std::span<const Size> sizes) {
    for (const Size& size : sizes) stage_.words.push_back({.size = size});
  }

  Stage stage_;
  std::vector<int> positions_;  ///< Among the subject's parameters, for the arrays that are such.
};

Stage kernel_stage(const Subject& subject, std::span<const Overlap> overlaps) {
  const Trace& trace = subject.traces.front();
  const int axes = subject.count(Role::Programs);
  std::array<Size, 3> grid{1, 1, 1};
  for (int axis = 0; axis < axes; ++axis) grid.at(axis) = trace.operands[axis].sizes.front();
  StageBuilder builder({subject.kernel, subject.implicit_barriers}, grid,
                       subject.specialization.threads);
  for (int position = axes; position < std::ssize(subject.parameters); ++position) {
    builder.add_parameter(subject, trace, position);
  }
  return builder.finish(subject, trace, overlaps);
}

Stage fused_stage(const Subject& subject, const Trace& trace, const fusion::Plan& plan,
                  const fusion::Stage& stage, std::span<const Overlap> overlaps) {
  using Kind = fusion::Source::Kind;
  const int inputs = static_cast<int>(subject.parameters.size()) - subject.count(Role::Result);
  StageBuilder builder({stage.function}, {stage.programs, 1, 1}, {stage.threads, 1, 1});
  for (const auto& [kind, position, size] : stage.sources) {
    if (kind == Kind::Integer) {
      builder.add_scalar({.size = size});
    } else if (kind == Kind::Temporary) {
      builder.add_array({Word::Kind::Temporary, position}, {{plan.temporaries[position].length}});
    } else if (kind == Kind::Argument && position >= inputs) {
      const Constant& constant = trace.constants[position - inputs];
      builder.add_array({Word::Kind::Constant, constant.number}, constant.operand);
    } else {
      builder.add_parameter(subject, trace, kind == Kind::Result ? inputs + position : position);
    }
  }
  return builder.finish(subject, trace, overlaps);
}

}  // namespace

std::vector<analysis::Interval> Stage::known_words() const {
  std::vector<analysis::Interval> grid(3);
  for (std::size_t axis = 0; axis < grid.size(); ++axis) {
    if (words[axis].size == Size(1)) grid[axis] = analysis::Interval::exactly(1);
  }
  return grid;
}

Lowering lower_trace(const Subject& subject, int trace, bool allows_any_overlap,
                     const schedules::Machine& machine) {
  const std::vector<Overlap> overlaps =
      allows_any_overlap ? possible_overlaps(subject) : subject.overlaps;
  Lowering lowering{trace, allows_any_overlap};
  if (subject.kernel) {
    lowering.stages.push_back(kernel_stage(subject, overlaps));
    return lowering;
  }
  const fusion::Plan plan = fusion::lower(subject.traces[trace].graph, overlaps, machine);
  lowering.temporaries = plan.temporaries;
  for (const fusion::Stage& stage : plan.stages) {
    lowering.stages.push_back(fused_stage(subject, subject.traces[trace], plan, stage, overlaps));
  }
  return lowering;
}

std::vector<Lowering> lower_all(const Subject& subject, const schedules::Machine& machine) {
  std::vector<Lowering> lowerings;
  const auto traces = static_cast<int>(subject.traces.size());
  lowerings.reserve(traces + 1);
  for (int trace = 0; trace < traces; ++trace) {
    lowerings.push_back(lower_trace(subject, trace, false, machine));
  }
  if (possible_overlaps(subject) != subject.overlaps) {
    lowerings.push_back(lower_trace(subject, traces - 1, true, machine));
  }
  return lowerings;
}

}  // namespace lanewise::exporting
