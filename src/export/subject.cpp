#include "export/subject.h"

#include <algorithm>
#include <utility>

#include "export/names.h"
#include "runtime/array_program.h"
#include "runtime/bound_tensors.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::exporting {
namespace {

using graph::Size;

/// Only so that the example is complete: no claim worth having depends on it.
constexpr int kExampleThreads = 4;

Size new_symbol(Trace& trace, std::int64_t example, bool may_be_negative) {
  trace.examples.push_back(example);
  return Size::symbol(static_cast<int>(trace.examples.size()) - 1, may_be_negative);
}

graph::Shape new_symbols(Trace& trace, runtime::Extents examples, bool may_be_negative) {
  return mapped(examples,
                [&](auto example) { return new_symbol(trace, example, may_be_negative); });
}

std::vector<std::string> name_axes(Names& names, const std::string& stem, int rank) {
  std::vector<std::string> axes;
  axes.reserve(rank);
  for (int axis = 0; axis < rank; ++axis) {
    axes.push_back(names.take(rank == 1 ? stem : concat(stem, axis)));
  }
  return axes;
}

Parameter array_parameter(Names& names, std::string_view name, Role role, ir::Scalar dtype,
                          int rank, bool is_strided) {
  Parameter parameter{names.take(name), role, dtype};
  parameter.sizes = name_axes(names, concat(name, "_size"), rank);
  if (is_strided) parameter.strides = name_axes(names, concat(name, "_stride"), rank);
  return parameter;
}

Role role_of(ir::ParameterUse use) {
  if (use.written) return Role::Written;
  return use.read ? Role::Read : Role::Unused;
}

std::vector<graph::Overlap> overlaps_of(std::span<const ir::Layout> layouts, int first_position) {
  std::vector<graph::Overlap> overlaps;
  for (int second = 0; second < std::ssize(layouts); ++second) {
    const ir::Layout& layout = layouts[second];
    for (int first = 0; first <= second; ++first) {
      const bool is_paired = first == second
                                 ? layout.overlap_shifted
                                 : layout.overlaps && layout.overlaps == layouts[first].overlaps;
      if (!is_paired) continue;
      overlaps.push_back(
          {first_position + first, first_position + second, !layout.overlap_shifted});
    }
  }
  return overlaps;
}

/// Its elements are exported in row-major order, whatever order they had.
Constant describe_constant(const graph::Graph& graph, const graph::Parameter& argument,
                           int number) {
  Constant constant{number, {argument.sizes}};
  if (graph.buffers[argument.buffer].contiguous) return constant;
  for (std::size_t axis = 0; axis < argument.sizes.size(); ++axis) {
    constant.operand.strides.push_back(graph::product(std::span(argument.sizes).subspan(axis + 1)));
  }
  return constant;
}

Trace describe_trace(TracedGraph traced, std::span<const runtime::Argument> example) {
  Trace trace{std::move(traced.graph)};
  const graph::Graph& graph = trace.graph;
  trace.examples.resize(graph.symbol_count);
  trace.examples[graph::kThreadCountSymbol] = kExampleThreads;
  for (std::size_t at = 0; at < example.size(); ++at) {
    const runtime::View* view = example[at].view;
    SymbolicView& operand = trace.operands.emplace_back(SymbolicView{graph.arguments[at].sizes});
    for (std::size_t axis = 0; axis < operand.sizes.size(); ++axis) {
      if (const graph::Atom* symbol = operand.sizes[axis].atom()) {
        trace.examples[symbol->id] = view != nullptr ? view->shape[axis] : example[at].integer;
      }
    }
    if (view != nullptr && !view->contiguous) {
      operand.strides = new_symbols(trace, view->steps(), true);
    }
  }
  for (const int result : graph.results) trace.operands.push_back({graph.buffers[result].shape});

  const std::vector<bool> written = graph::written_arguments(graph);
  for (std::size_t at = example.size(); at < graph.arguments.size(); ++at) {
    if (written[at]) {
      throw Error(ErrorKind::Compile,
                  concat("'", graph.name,
                         "' assigns to an array that it was not given, which "
                         "exported code has no way to reach"),
                  {}, "Make that array a parameter.");
    }
    trace.constants.push_back(
        describe_constant(graph, graph.arguments[at], traced.constants.at(at - example.size())));
  }
  return trace;
}

/// Whether one interface serves both. Python may have gone another way the second time.
bool have_same_interface(const graph::Graph& a, const graph::Graph& b, std::size_t inputs) {
  const auto type_of = [](const graph::Graph& graph) {
    return [&graph](int buffer) {
      return std::pair(graph.buffers[buffer].dtype, graph.buffers[buffer].shape.size());
    };
  };
  std::vector<bool> written = graph::written_arguments(a);
  std::vector<bool> other = graph::written_arguments(b);
  written.resize(inputs);
  other.resize(inputs);
  return written == other && std::ranges::equal(a.results, b.results, {}, type_of(a), type_of(b));
}

}  // namespace

int Subject::count(Role role) const {
  return static_cast<int>(std::ranges::count(parameters, role, &Parameter::role));
}

Subject describe_kernel(std::string name, const runtime::Command& command) {
  const runtime::BoundLaunch& example = command.launch;
  ir::Specialization specialization = command.specialization;
  std::shared_ptr<const ir::Function> kernel = example.executable->source.function;
  Subject subject{.name = std::move(name), .title = kernel->name};
  Trace& trace = subject.traces.emplace_back(Trace{.examples = {kExampleThreads}});
  Names names;
  const std::array<bool, 3> is_read = ir::grid_axes_read(*kernel);
  int axes = 3;
  while (axes > 1 && !is_read.at(axes - 1) && example.words[axes - 1] == 1) --axes;
  for (int axis = 0; axis < axes; ++axis) {
    const std::string label = axes == 1 ? "programs" : concat("programs_", "xyz"[axis]);
    subject.parameters.push_back({names.take(label), Role::Programs});
    trace.operands.push_back({{new_symbol(trace, example.words[axis], false)}});
  }

  const std::vector<runtime::BoundTensor> tensors = runtime::operands_of(example, specialization);
  auto tensor = tensors.begin();
  std::size_t word = 3;
  for (const ir::Parameter& parameter : kernel->parameters) {
    const ir::Type type = parameter.value->type;
    SymbolicView& operand = trace.operands.emplace_back();
    if (!type.is_buffer()) {
      subject.parameters.push_back({.name = names.take(parameter.name),
                                    .dtype = type.scalar,
                                    .example = example.words[word]});
      ++word;
      continue;
    }
    const runtime::View& view = tensor->view;
    const bool is_strided = !view.contiguous;
    Parameter& added = subject.parameters.emplace_back(array_parameter(
        names, parameter.name, role_of(tensor->use), type.scalar, view.rank, is_strided));
    added.is_flat = parameter.rank < 0 && !is_strided;
    operand.sizes = new_symbols(trace, view.extents(), false);
    if (is_strided) operand.strides = new_symbols(trace, view.steps(), true);
    word += 2 + (added.is_flat ? 0 : operand.sizes.size() + operand.strides.size());
    ++tensor;
  }
  subject.overlaps = overlaps_of(specialization.layouts, axes);
  subject.kernel = std::move(kernel);
  subject.implicit_barriers = example.executable->source.implicit_barriers;
  subject.specialization = std::move(specialization);
  return subject;
}

Subject describe_function(std::string name, std::vector<TracedGraph> graphs,
                          const std::vector<std::variant<std::int64_t, runtime::View>>& given) {
  std::vector<runtime::Argument> example;
  example.reserve(given.size());
  for (const auto& each : given) {
    example.push_back({std::get_if<1>(&each), {each.index() == 0 ? std::get<0>(each) : 0}});
  }
  Subject subject{.name = std::move(name), .title = graphs.front().graph.name};
  for (TracedGraph& traced : graphs) {
    if (!subject.traces.empty() &&
        !have_same_interface(subject.traces.front().graph, traced.graph, example.size())) {
      throw Error(ErrorKind::Compile,
                  concat("'", subject.title, "' gave other results when it was traced again"), {},
                  "Mark each axis lw.static or lw.dynamic, so that it is traced once.");
    }
    subject.traces.push_back(describe_trace(std::move(traced), example));
  }
  const graph::Graph& graph = subject.traces.front().graph;
  const std::vector<bool> written = graph::written_arguments(graph);
  Names names;
  for (std::size_t at = 0; at < example.size(); ++at) {
    const graph::Parameter& argument = graph.arguments[at];
    if (const runtime::View* view = example[at].view) {
      subject.parameters.push_back(array_parameter(names, argument.name,
                                                   written[at] ? Role::Written : Role::Read,
                                                   view->dtype, view->rank, !view->contiguous));
    } else {
      const bool is_integer = argument.kind == graph::Parameter::Kind::Integer;
      subject.parameters.push_back({names.take(argument.name), Role::Scalar,
                                    is_integer ? ir::Scalar::Int64 : ir::Scalar::Float64});
    }
  }
  for (std::size_t at = 0; at < graph.results.size(); ++at) {
    const graph::Buffer& buffer = graph.buffers[graph.results[at]];
    const std::string label = graph.results.size() == 1 ? "result" : concat("result", at);
    subject.parameters.push_back(array_parameter(names, label, Role::Result, buffer.dtype,
                                                 static_cast<int>(buffer.shape.size()), false));
  }
  subject.overlaps = runtime::find_overlaps(example, written);
  return subject;
}

}  // namespace lanewise::exporting
