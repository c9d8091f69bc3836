// The native base of `lanewise.Graph`.
#include <algorithm>
#include <deque>

#include "autograd/kernel_launch.h"
#include "bindings/arrays.h"
#include "bindings/call.h"
#include "bindings/devices.h"
#include "bindings/module.h"
#include "bindings/scalars.h"
#include "runtime/recording.h"
#include "runtime/replacement.h"
#include "runtime/running.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using runtime::Command;
using runtime::SharedCommand;

/// Null for a stage of an array operation.
const KernelCall* call_of(const Command& command) {
  return static_cast<const KernelCall*>(command.origin.get());
}

struct Graph : runtime::RecordedGraph {
  void traverse(Visitor& visit) const {
    for (const SharedCommand& command : commands()) {
      // The collector must be told of each reference once, so what is shared goes unreported.
      if (command.use_count() > 1 || command->origin.use_count() != 1) continue;
      visit(call_of(*command)->kernel);
      visit(call_of(*command)->grid);
      for (const nb::object& value : call_of(*command)->values) visit(value);
    }
  }
};

void end_recording(nb::pointer_and_handle<Graph> self, bool keeps_commands) {
  const std::unique_ptr<runtime::Recording> ended = runtime::end_recording(*self.p);
  if (!keeps_commands) return;
  nb::list overwritten;
  for (const runtime::Tensor& tensor : ended->find_overwritten()) overwritten.append(wrap(tensor));
  if (!overwritten.empty()) call(self.h.attr("_restore_at_each_run"), overwritten);
  for (const SharedCommand& command : ended->commands) self.p->append(command);
}

void add_command(Graph& graph, const Command& command) {
  const SharedCommand shared = std::make_shared<Command>(command);
  if (runtime::Recording* open = recording_of(graph)) return open->commands.push_back(shared);
  graph.append(shared);
}

/// Where a keyword's value goes among the command's, if the command takes it.
std::optional<std::size_t> position_in(const Command& command, nb::handle name) {
  if (!command.origin) return std::nullopt;
  const std::span parameters(call_of(command)->native().parameters);
  const std::size_t at = find_parameter(parameters, name);
  return at < parameters.size() && !parameters[at].is_tuned ? std::optional(at) : std::nullopt;
}

/// Gives the chosen command, or all, those of the values that it takes, and a grid unless it is
/// None.
void update(Graph& graph, std::optional<std::size_t> chosen, nb::handle grid,
            const nb::dict& values) {
  std::span commands(graph.commands());
  if (chosen) commands = {&graph.commands().at(*chosen), 1};
  for (const auto& entry : values) {
    const auto takes = [&](auto& command) {
      return position_in(*command, entry.first).has_value();
    };
    if (std::ranges::any_of(commands, takes)) continue;
    const std::string what = concat(" a value for '", to_text(entry.first), '\'');
    if (commands.size() == 1) refuse_command(*commands[0], "the launch does not take" + what);
    throw Error(ErrorKind::Launch, "no launch of the graph takes" + what);
  }
  graph.revise([&](const Command& command, std::size_t position) -> std::optional<Command> {
    if (chosen && position != *chosen) return std::nullopt;
    std::optional<KernelCall> changed;
    const auto edited = [&]() -> KernelCall& {
      return changed ? *changed : changed.emplace(*call_of(command));
    };
    if (!grid.is_none() && !command.origin) {
      refuse_command(command, "the grid of an array operation follows from its shapes");
    }
    if (!grid.is_none()) edited().grid = nb::borrow(grid);
    for (const auto [name, value] : values) {
      if (const auto at = position_in(command, name)) edited().values[*at] = nb::borrow(value);
    }
    return changed ? std::optional(changed->bind(*command.device)) : std::nullopt;
  });
}

/// Takes the values. Gives true if another graph has then recorded this one, in place of a run.
bool join_recording(Graph& graph, const nb::kwargs& values) {
  const bool is_recording = runtime::is_recording();
  if (is_recording && recording_of(graph) != nullptr) {
    throw Error(ErrorKind::Launch, "the graph is still recording", {},
                "Run it after its `with` block.");
  }
  if (!values.empty()) update(graph, std::nullopt, nb::none(), values);
  if (!is_recording) return false;
  std::ranges::copy(graph.commands(), std::back_inserter(runtime::open_recording->commands));
  return true;
}

double run_repeatedly(Graph& graph, std::int64_t repeats) {
  if (graph.queue() == nullptr) return 0;
  synchronize(*graph.queue());
  follow_environment();
  return run_now(autograd::prepare(graph, repeats, false));
}

double run_graph(Graph& graph, const nb::kwargs& values) {
  return join_recording(graph, values) ? 0 : run_repeatedly(graph, 1);
}

void enqueue_graph(Graph& graph, const nb::kwargs& values) {
  if (join_recording(graph, values) || graph.queue() == nullptr) return;
  runtime::Queue& queue = *graph.queue();
  follow_environment();
  submit(queue, autograd::prepare(graph, 1, true));
}

/// The seconds that one run takes, in each of `samples` groups of `calls`.
std::vector<double> time_runs(Graph& graph, std::size_t samples, std::int64_t calls) {
  std::vector<double> seconds(samples);
  for (double& sample : seconds) {
    runtime::embedder.run_signal_handlers();
    sample = run_repeatedly(graph, calls) / static_cast<double>(calls);
  }
  return seconds;
}

void replace_in_graph(Graph& graph, const nb::list& before, const nb::list& after) {
  std::vector<runtime::Replacement> replacements;
  std::deque<Array> arrays;
  for (std::size_t at = 0; at < before.size(); ++at) {
    const nb::object object = after[at];
    const runtime::View old = Array().require(before[at], "replace", "a tensor").view();
    const Array& array = arrays.emplace_back().require(object, "replace", "a tensor");
    replacements.push_back({old,
                            array.view(),
                            array.device(),
                            array.owner(),
                            {array.as_foreign(object, false), array.as_foreign(object, true)}});
  }
  replace_tensors(graph, replacements, [&](const Command& command) {
    KernelCall changed = *call_of(command);
    bool has_changed = false;
    for (std::size_t index = 0; index < changed.values.size(); ++index) {
      nb::object& value = changed.values[index];
      if (!value.is_valid() || value.is_none() || scalar_kind(value) ||
          changed.native().parameters[index].kind == KernelParameter::Kind::Constant) {
        continue;
      }
      const runtime::View view = Array().require(value, "replace", "a tensor").view();
      const runtime::Replacement* found = find_replacement(replacements, view);
      if (found == nullptr) continue;
      has_changed = true;
      const auto at = static_cast<std::size_t>(found - replacements.data());
      value = has_same_elements(found->before, view)
                  ? after[at]
                  : wrap(runtime::Tensor::borrow(*command.device, found->counterpart(view, command),
                                                 arrays[at].pin()));
    }
    return has_changed ? std::optional(changed.bind(*command.device)) : std::nullopt;
  });
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph", collected<Graph>())
      .def(nb::init<>())
      .def("run", run_graph,
           "Runs the launches in order, and gives the seconds that the device took.\n\n"
           "Keywords are first passed to `update`.")
      .def("enqueue", enqueue_graph, "The same as `run`, but returns without waiting.")
      .def("__len__", [](const Graph& self) { return self.commands().size(); })
      .def("_name",
           [](const Graph& self, std::size_t at) { return self.commands().at(at)->name(); })
      .def("_begin",
           [](nb::pointer_and_handle<Graph> self) {
             runtime::begin_recording({keep(self.h), self.p});
           })
      .def("_end", end_recording)
      .def("_add", add_command)
      .def("_clear", [](Graph& self) { self.clear(); })
      .def("_update_all",
           [](Graph& self, const nb::dict& values) { update(self, {}, nb::none(), values); })
      .def("_update_one", update, nb::arg("position"), nb::arg("grid").none(), nb::arg("values"))
      .def("_replace", replace_in_graph)
      .def("_time", time_runs);
  module.def("check_host_access", [](nb::handle object, bool writes) {
    if (Array array; array.open(object)) check_host_access(array.view(), {!writes, writes});
  });
  module.def("refuse_while_recording", runtime::refuse_while_recording);
}

}  // namespace lanewise::bindings
