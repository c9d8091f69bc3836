// The native base of `lanewise.Graph`.
#include <deque>

#include "bindings/kernel_call.h"
#include "bindings/module.h"
#include "calls/graph_calls.h"
#include "interpreter/arrays.h"
#include "interpreter/scalars.h"
#include "runtime/recording.h"
#include "runtime/replacement.h"

namespace lanewise::bindings {
namespace {

using runtime::Command;
using runtime::RecordedGraph;

const Origin& origin_of(const Command& command) {
  return static_cast<const Origin&>(*command.origin);
}

void traverse_graph(const RecordedGraph& graph, Visitor& visit) {
  for (const runtime::SharedCommand& command : graph.commands()) {
    // The collector must be told of each reference once, so what is shared goes unreported.
    if (command.use_count() > 1 || command->origin.use_count() != 1) continue;
    visit(origin_of(*command).self);
    visit(origin_of(*command).grid);
    visit(origin_of(*command).values);
  }
}

/// The grid may be None.
void update(RecordedGraph& graph, std::optional<std::size_t> chosen, nb::handle grid,
            const nb::dict& keywords) {
  const auto names = nb::cast<std::vector<std::string>>(keywords.keys());
  const nb::list values = keywords.values();
  calls::update(graph, chosen, !grid.is_none(), names, [&](auto& command, auto& takers) {
    Origin changed = origin_of(command);
    if (!grid.is_none()) changed.grid = nb::borrow(grid);
    for (std::size_t at = 0; at < takers.size(); ++at) {
      if (takers[at]) changed.values[*takers[at]] = values[at];
    }
    return changed.bind(*command.device);
  });
}

template <auto Run>
auto update_and(RecordedGraph& graph, const nb::kwargs& values) {
  calls::check_recorded(graph);
  follow_environment();
  if (!values.empty()) update(graph, std::nullopt, nb::none(), values);
  return Run(graph);
}

void replace_in_graph(RecordedGraph& graph, const nb::list& before, const nb::list& after) {
  const auto view_of = [](nb::handle old) {
    return PythonArray(old, "replace", "a tensor").view();
  };
  std::vector<runtime::Replacement> replacements;
  std::deque<PythonArray> arrays;
  for (std::size_t at = 0; at < before.size(); ++at) {
    const runtime::View old = view_of(before[at]);
    replacements.push_back(
        calls::replacement_of(old, arrays.emplace_back(after[at], "replace", "a tensor")));
  }
  replace_tensors(graph, replacements, [&](const Command& command) {
    Origin changed = origin_of(command);
    bool has_changed = false;
    for (std::size_t index = 0; index < changed.values.size(); ++index) {
      nb::object& value = changed.values[index];
      if (!value.is_valid() || value.is_none() || scalar_kind(value) ||
          changed.kernel->parameters[index].kind == calls::KernelParameter::Kind::Constant) {
        continue;
      }
      const runtime::View view = view_of(value);
      const runtime::Replacement* found = find_replacement(replacements, view);
      if (found == nullptr) continue;
      has_changed = true;
      const auto at = static_cast<std::size_t>(found - replacements.data());
      value = has_same_elements(found->before, view)
                  ? after[at]
                  : nb::cast(runtime::Tensor::borrow(
                        *command.device, found->counterpart(view, command), arrays[at].pin()));
    }
    return has_changed ? std::optional(changed.bind(*command.device)) : std::nullopt;
  });
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<RecordedGraph>(module, "Graph", collected<RecordedGraph, traverse_graph>())
      .def(nb::init<>())
      .def("run", update_and<calls::run>,
           "Runs the launches in order, and gives the seconds that the device took.\n\n"
           "Keywords are first passed to `update`.")
      .def("enqueue", update_and<calls::enqueue_graph>,
           "The same as `run`, but returns without waiting.")
      .def("__len__", [](RecordedGraph& self) { return self.commands().size(); })
      .def("_name", [](RecordedGraph& self, int at) { return self.commands().at(at)->name(); })
      .def("_begin", [](nb::handle self) { begin_recording(keep_as<RecordedGraph>(self)); })
      .def("_end", calls::end_block)
      .def("_add", calls::add_command)
      .def("_clear", &RecordedGraph::clear)
      .def("_update", update, nb::arg().none(), nb::arg().none(), nb::arg())
      .def("_replace", replace_in_graph)
      .def("_time", calls::time_runs, kFollowsEnvironment);
  module.def("check_host_access", [](nb::handle object, bool writes) {
    if (PythonArray array; array.open(object)) check_host_access(array.view(), {!writes, writes});
  });
  module.def("is_recording", runtime::is_recording);
  module.def("refuse_while_recording", runtime::refuse_while_recording);
}

}  // namespace lanewise::bindings
