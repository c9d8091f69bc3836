// Recording, and the native base of `lanewise.Graph`.
#include "bindings/recording.h"

#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/graph.h"
#include "bindings/module.h"
#include "bindings/replacement.h"
#include "bindings/running.h"
#include "bindings/tensor.h"
#include "runtime/operands.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using Self = nb::pointer_and_handle<Graph>;

/// One open `with` block.
struct Recording {
  nb::object graph;
  std::vector<Graph::Step> steps;  ///< They join the graph if the block ends without an error.
  Recording* outer;
  std::vector<runtime::Tensor> filled_by_host;
};

/// The innermost, which `end_recording` frees. It has no destructor, because a thread that ends
/// with one open has no GIL to release it with.
thread_local Recording* recording = nullptr;

const std::string& name_of(const Binding& step) {
  return step.launch.executable->function().name;
}

ir::ParameterUse use_of(const runtime::View& view, const Binding& step) {
  ir::ParameterUse use;
  for (const runtime::Operand& operand : operands_of(step.launch, step.specialization)) {
    if (!runtime::may_overlap(operand.view, view)) continue;
    use = {use.read || operand.use.read, use.written || operand.use.written};
  }
  return use;
}

/// Whether the steps write a tensor that the host has filled. Refuses one that they read first.
bool is_overwritten(const runtime::View& view, std::span<const Graph::Step> steps) {
  bool is_read = false;
  for (const Graph::Step& step : steps) {
    const ir::ParameterUse use = use_of(view, *step);
    is_read = is_read || use.read;
    if (!use.written) continue;
    if (!is_read) return true;
    refuse_at_caller(
        "this updates a tensor that got its contents within the graph's `with` block, so it is "
        "unclear whether each run starts from those or from the last run's",
        "To carry it from run to run, fill it before the block. To start afresh, assign a "
        "number or a Tensor to it first, as in t[...] = 0.",
        name_of(*step));
  }
  return false;
}

void begin_recording(nb::handle graph) {
  recording = std::make_unique<Recording>(Recording{nb::borrow(graph), {}, recording}).release();
}

void end_recording(nb::handle graph, bool keep_steps) {
  if (recording == nullptr || !recording->graph.is(graph)) {
    refuse_at_caller("this graph is not the latest to have begun recording on this thread");
  }
  const std::unique_ptr<Recording> ended(std::exchange(recording, recording->outer));
  if (!keep_steps) return;
  nb::list overwritten;
  for (const runtime::Tensor& tensor : ended->filled_by_host) {
    if (is_overwritten(tensor.view(), ended->steps)) overwritten.append(wrap(tensor));
  }
  if (!overwritten.empty()) graph.attr("_restore_at_each_run")(overwritten);
  for (const Graph::Step& step : ended->steps) nb::cast<Graph&>(graph).append(step);
}

/// Null unless the graph is recording on this thread.
Recording* recording_of(nb::handle graph) {
  Recording* open = recording;
  while (open != nullptr && !open->graph.is(graph)) open = open->outer;
  return open;
}

void add(nb::handle graph, const Binding& binding) {
  Graph::Step step = std::make_shared<Binding>(binding);
  if (Recording* open = recording_of(graph)) {
    open->steps.push_back(std::move(step));
  } else {
    nb::cast<Graph&>(graph).append(std::move(step));
  }
}

/// A new argument. Its name is interned, as those of parameters are, so addresses tell them apart.
struct NamedValue {
  nb::object name;
  nb::object value;

  /// Where it goes among the step's values, if the step takes it.
  std::optional<std::size_t> position_in(const Binding& step) const {
    if (!step.origin.kernel.is_valid()) return std::nullopt;
    const auto parameters = nb::inst_ptr<Kernel>(step.origin.kernel)->parameters();
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      if (parameters[index].name.is(name) && !parameters[index].is_tuned) return index;
    }
    return std::nullopt;
  }
};

/// Refuses a name that none of the steps takes.
std::vector<NamedValue> read_values(const nb::dict& values, std::span<const Graph::Step> steps) {
  std::vector<NamedValue> named;
  for (const auto [name, value] : values) {
    PyObject* text = checked(PyUnicode_FromObject(name.ptr())).release().ptr();
    PyUnicode_InternInPlace(&text);
    named.push_back({nb::steal(text), nb::borrow(value)});
    const auto takes = [&](const Graph::Step& step) {
      return named.back().position_in(*step).has_value();
    };
    if (std::ranges::any_of(steps, takes)) continue;
    const std::string what = concat(" a value for '", to_text(name), '\'');
    if (steps.size() == 1)
      refuse_at_caller("the launch does not take" + what, {}, name_of(*steps[0]));
    refuse_at_caller("no launch of the graph takes" + what);
  }
  return named;
}

/// The step with a new grid, unless that is None, and with those of the values that it takes.
std::optional<Binding> updated(const Binding& step, nb::handle grid,
                               std::span<const NamedValue> values) {
  const auto is_taken = [&](const NamedValue& value) {
    return value.position_in(step).has_value();
  };
  if (grid.is_none() && std::ranges::none_of(values, is_taken)) return std::nullopt;
  if (!step.origin.kernel.is_valid()) {
    refuse_at_caller("the grid of an array operation follows from its shapes", {}, name_of(step));
  }
  Origin origin{step.origin.kernel, step.origin.grid, step.origin.values};
  if (!grid.is_none()) origin.grid = nb::borrow(grid);
  for (const NamedValue& value : values) {
    if (const auto position = value.position_in(step)) origin.values[*position] = value.value;
  }
  return bind_again(origin, *step.device);
}

void update_all(Graph& graph, const nb::dict& values) {
  const std::vector<NamedValue> named = read_values(values, graph.steps());
  graph.revise([&](const Binding& step, std::size_t /*position*/) {
    return updated(step, nb::none(), named);
  });
}

void update_one(Graph& graph, std::size_t chosen, nb::handle grid, const nb::dict& values) {
  const std::vector<NamedValue> named = read_values(values, {&graph.steps().at(chosen), 1});
  graph.revise([&](const Binding& step, std::size_t position) {
    return position == chosen ? updated(step, grid, named) : std::nullopt;
  });
}

/// Takes the values. Gives true if another graph has then recorded this one, in place of a run.
bool join_recording(Self self, const nb::kwargs& values) {
  if (recording_of(self.h) != nullptr) {
    refuse_at_caller("the graph is still recording", "Run it after its `with` block.");
  }
  if (!values.empty()) update_all(*self.p, values);
  if (!is_recording()) return false;
  std::ranges::copy(self.p->steps(), std::back_inserter(recording->steps));
  return true;
}

double run_repeatedly(Graph& graph, std::int64_t repeats) {
  runtime::Queue* queue = graph.queue();
  if (queue == nullptr) return 0;
  sync(*queue);
  return run_now(graph.prepare(repeats, false));
}

double run_graph(Self self, const nb::kwargs& values) {
  return join_recording(self, values) ? 0 : run_repeatedly(*self.p, 1);
}

void enqueue_graph(Self self, const nb::kwargs& values) {
  if (join_recording(self, values)) return;
  if (runtime::Queue* queue = self.p->queue()) submit(*queue, self.p->prepare(1, true));
}

/// The seconds that one run takes, in each of `samples` groups of `calls`.
std::vector<double> time_runs(Graph& graph, std::size_t samples, std::int64_t calls) {
  std::vector<double> seconds(samples);
  for (double& sample : seconds) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    sample = run_repeatedly(graph, calls) / static_cast<double>(calls);
  }
  return seconds;
}

void replace(Graph& graph, const nb::list& before, const nb::list& after) {
  try {
    replace_tensors(graph, before, after);
  } catch (Error& error) {
    locate_at_caller(error);
    throw;
  }
}

int traverse_graph(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<Graph>(self)->traverse(visit, arg) : 0;
}

int clear_graph(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<Graph>(self)->clear();
  return 0;
}

}  // namespace

bool is_recording() {
  return recording != nullptr;
}

void record(Binding binding) {
  recording->steps.push_back(std::make_shared<Binding>(std::move(binding)));
}

void refuse_while_recording(const char* action) {
  if (!is_recording()) return;
  refuse_at_caller(concat("a graph cannot record ", action),
                   "Move it out of the graph's `with` block.");
}

void check_host_access(const runtime::View& view, ir::ParameterUse use) {
  if (!is_recording()) return;
  for (const Graph::Step& step : recording->steps) {
    const ir::ParameterUse recorded = use_of(view, *step);
    if (!recorded.written && !(recorded.read && use.written)) continue;
    refuse_at_caller(concat("the tensor cannot be ", use.written ? "assigned to" : "read",
                            " here: '", name_of(*step), "' ", recorded.written ? "writes" : "reads",
                            " it, and has been recorded but not run"),
                     "Move this after the graph's run().");
  }
}

void note_host_fill(const runtime::Tensor& tensor) {
  if (is_recording()) recording->filled_by_host.push_back(tensor);
}

void bind_graph(nb::module_& module) {
  static const std::array slots{
      PyType_Slot{Py_tp_traverse, reinterpret_cast<void*>(traverse_graph)},
      PyType_Slot{Py_tp_clear, reinterpret_cast<void*>(clear_graph)}, PyType_Slot{}};
  nb::class_<Graph>(module, "Graph", nb::type_slots(slots.data()))
      .def(nb::init<>())
      .def("run", run_graph,
           "Runs the launches in order, and gives the seconds that the device took.\n\n"
           "Keywords are first passed to `update`.")
      .def("enqueue", enqueue_graph, "The same as `run`, but returns without waiting.")
      .def("__len__", [](const Graph& self) { return self.steps().size(); })
      .def("_name",
           [](const Graph& self, std::size_t position) {
             return to_str(name_of(*self.steps().at(position)));
           })
      .def("_begin", begin_recording)
      .def("_end", end_recording)
      .def("_add", add)
      .def("_clear", &Graph::clear)
      .def("_update_all", update_all)
      .def("_update_one", update_one, nb::arg("position"), nb::arg("grid").none(),
           nb::arg("values"))
      .def("_replace", replace)
      .def("_time", time_runs);
  module.def("refuse_while_recording", refuse_while_recording);
}

}  // namespace lanewise::bindings
