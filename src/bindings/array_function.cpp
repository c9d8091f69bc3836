#include "bindings/array_function.h"

#include <algorithm>
#include <utility>

#include "bindings/array_call.h"
#include "bindings/members.h"
#include "bindings/module.h"
#include "bindings/value_stack.h"

namespace lanewise::bindings {
namespace {

/// A constant that never repeats must not make a function grow for ever.
constexpr std::size_t kMostTraces = 1024;
constexpr std::size_t kMostGraphs = 64;

/// What this thread is tracing into. The frame that set it keeps it alive.
thread_local PyObject* current_tracer = nullptr;

PyObject* call_function(PyObject* self, PyObject* positional, PyObject* keywords) {
  if (!nb::inst_ready(self))
    return PyErr_Format(PyExc_TypeError, "the function is not initialised");
  try {
    if (current_tracer == nullptr) return call_now(self, positional, keywords).release().ptr();
    const nb::handle named = keywords != nullptr ? keywords : Py_None;
    return nb::handle(self).attr("_inline")(nb::handle(positional), named).release().ptr();
  } catch (const std::exception&) {
    set_python_error(std::current_exception());
    return nullptr;
  }
}

/// Like a Python function, it is a method when a class holds it.
PyObject* bind_to_instance(PyObject* self, PyObject* instance, PyObject* /*owner*/) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self)
                                                    : PyMethod_New(self, instance);
}

int traverse_function(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<ArrayFunction>(self)->traverse(visit, arg) : 0;
}

int clear_function(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<ArrayFunction>(self)->clear();
  return 0;
}

/// False for anything that kernels cannot work on.
bool may_share_memory(nb::handle first, nb::handle second) {
  Array a;
  Array b;
  try {
    return a.open(first) && b.open(second) && runtime::may_overlap(a.view(), b.view());
  } catch (const UnsuitableArray&) {
    return false;
  }
}

}  // namespace

ArrayParameter::ArrayParameter(nb::handle parameter)
    : name(parameter[0]),
      kind(static_cast<Kind>(nb::cast<int>(parameter[1]))),
      passing(static_cast<Passing>(nb::cast<int>(parameter[2]))) {
  if (const nb::object defaults = parameter[3]; nb::len(defaults) != 0) default_value = defaults[0];
}

Trace::Trace(const SignatureKey& signature, nb::handle outcome, std::shared_ptr<CompiledGraph> code)
    : key(signature),
      compiled(std::move(code)),
      assemble(outcome.attr("assemble")),
      history(outcome.attr("history")),
      obstacle(outcome.attr("obstacle")) {
  for (const nb::handle array : outcome.attr("captured")) captured.push_back(nb::borrow(array));
  for (const nb::handle triple : outcome.attr("dependencies")) dependencies.emplace_back(triple);
  for (const nb::handle pair : outcome.attr("outputs")) {
    const auto kind = static_cast<Output::Kind>(nb::cast<int>(pair[0]));
    outputs.push_back({kind, nb::cast<std::size_t>(pair[1])});
  }
}

int Trace::traverse(visitproc visit, void* arg) const {
  for (const nb::object& object : key.objects) Py_VISIT(object.ptr());
  for (const nb::object& array : captured) Py_VISIT(array.ptr());
  for (const Dependency& dependency : dependencies) {
    if (const int result = dependency.traverse(visit, arg)) return result;
  }
  Py_VISIT(assemble.ptr());
  return 0;
}

ArrayFunction::ArrayFunction(const nb::str& name, const nb::sequence& parameters, int policy,
                             bool is_built_in)
    : name_(to_text(name)), policy_(static_cast<SizePolicy>(policy)), is_built_in_(is_built_in) {
  for (const nb::handle parameter : parameters) parameters_.emplace_back(parameter);
}

std::shared_ptr<Trace> ArrayFunction::candidate(std::size_t hash, std::size_t position) const {
  const auto found = traces_.find(hash);
  if (found == traces_.end() || position >= found->second.size()) return nullptr;
  return found->second[position];
}

void ArrayFunction::remember(const std::shared_ptr<Trace>& trace) {
  if (!is_built_in_) drop_orphans();
  touch(*trace);
  traces_[trace->key.hash].push_back(trace);
  if (++count_ <= kMostTraces) return;
  std::shared_ptr<Trace> oldest = trace;
  for (const auto& [hash, traces] : traces_) {
    for (const std::shared_ptr<Trace>& other : traces) {
      if (other->last_used < oldest->last_used) oldest = other;
    }
  }
  drop(oldest);
}

void ArrayFunction::drop_orphans() {
  using Counts = std::unordered_map<PyObject*, Py_ssize_t>;
  Counts held;
  const auto count = [](PyObject* object, void* counts) {
    ++(*static_cast<Counts*>(counts))[object];
    return 0;
  };
  const auto is_instance = [](const nb::object& object) {
    return PyType_HasFeature(Py_TYPE(object.ptr()), Py_TPFLAGS_HEAPTYPE) != 0;
  };
  std::vector<std::shared_ptr<Trace>> suspects;
  for (const auto& [hash, traces] : traces_) {
    for (const std::shared_ptr<Trace>& trace : traces) {
      if (std::ranges::none_of(trace->key.objects, is_instance)) continue;
      trace->traverse(count, &held);
      suspects.push_back(trace);
    }
  }
  const auto is_orphan = [&](const nb::object& object) {
    return is_instance(object) && Py_REFCNT(object.ptr()) == held[object.ptr()];
  };
  for (const std::shared_ptr<Trace>& trace : suspects) {
    if (std::ranges::any_of(trace->key.objects, is_orphan)) drop(trace);
  }
}

void ArrayFunction::drop(const std::shared_ptr<Trace>& trace) {
  const auto found = traces_.find(trace->key.hash);
  if (found == traces_.end()) return;
  count_ -= std::erase(found->second, trace);
  if (found->second.empty()) traces_.erase(found);
}

std::shared_ptr<CompiledGraph> ArrayFunction::compile(array::Graph graph) {
  auto found = std::ranges::find_if(
      graphs_, [&](const auto& known) { return known->program.graph() == graph; });
  if (found == graphs_.end()) {
    if (graphs_.size() == kMostGraphs) graphs_.pop_back();
    graphs_.push_back(
        std::make_shared<CompiledGraph>(CompiledGraph{runtime::ArrayProgram(std::move(graph))}));
    found = std::prev(graphs_.end());
  }
  std::rotate(graphs_.begin(), found, std::next(found));
  return graphs_.front();
}

int ArrayFunction::traverse(visitproc visit, void* arg) const {
  for (const ArrayParameter& parameter : parameters_) Py_VISIT(parameter.default_value.ptr());
  for (const auto& [hash, traces] : traces_) {
    for (const std::shared_ptr<Trace>& trace : traces) {
      if (const int result = trace->traverse(visit, arg)) return result;
    }
  }
  return 0;
}

void ArrayFunction::clear() {
  count_ = 0;
  const Traces dropped = std::exchange(traces_, {});
  for (ArrayParameter& parameter : parameters_) {
    const nb::object dropped_default = std::move(parameter.default_value);
  }
}

void bind_array_function(nb::module_& module) {
  static const std::array slots{
      PyType_Slot{Py_tp_call, reinterpret_cast<void*>(call_function)},
      PyType_Slot{Py_tp_descr_get, reinterpret_cast<void*>(bind_to_instance)},
      PyType_Slot{Py_tp_traverse, reinterpret_cast<void*>(traverse_function)},
      PyType_Slot{Py_tp_clear, reinterpret_cast<void*>(clear_function)}, PyType_Slot{}};
  nb::class_<ArrayFunction>(module, "ArrayFunction", nb::type_slots(slots.data()))
      .def(nb::init<const nb::str&, const nb::sequence&, int, bool>())
      .def("_compile",
           [](nb::pointer_and_handle<ArrayFunction> self, const nb::tuple& positional,
              const nb::dict& keywords) { return compile_call(self.h, positional, keywords); });

  module.def("current_tracer",
             [] { return current_tracer != nullptr ? nb::borrow(current_tracer) : nb::none(); });
  module.def(
      "set_tracer",
      [](nb::handle tracer) { current_tracer = tracer.is_none() ? nullptr : tracer.ptr(); },
      nb::arg().none());
  module.def("list_members", list_members, nb::arg().none());
  module.def("may_overlap", may_share_memory);
  module.def("class_version", class_version);
  bind_value_stack(module);
}

}  // namespace lanewise::bindings
