// One call of a function on arrays, from Python's objects to the core and back.
#include "bindings/array_function.h"
#include "bindings/call_signature.h"
#include "bindings/module.h"
#include "interpreter/containers.h"
#include "interpreter/scalars.h"
#include "runtime/recording.h"

namespace lanewise::bindings {
namespace {

constinit Lazy empty_numpy(hooks, "empty_numpy");
constinit Lazy empty_torch(hooks, "empty_torch");
constinit Lazy are_literals(hooks, "are_literals");
constinit Lazy join_graph(torch::graph_helpers, "join");

/// What this thread is tracing into, or None. The frame that set it keeps it alive.
constinit thread_local PyObject* current_tracer = Py_None;

/// It borrows the function and the arguments.
class ArrayCall final : public calls::ArrayCall {
 public:
  explicit ArrayCall(nb::handle function)
      : calls::ArrayCall(*nb::inst_ptr<ArrayFunction>(function)), self_(function) {}
  /// Takes back what the function's Python did, unless the call has reached `Trace::assemble`.
  ~ArrayCall() {
    if (!undo_.is_valid() || undo_.is_none()) return;
    const nb::error_scope raised;
    if (!nb::steal(PyObject_CallNoArgs(undo_.ptr())).is_valid()) PyErr_WriteUnraisable(undo_.ptr());
  }

  /// `keywords` is a dict or None. Unless it `runs`, it gives `describe()`, the trace's
  /// obstacle, and `find_link()`.
  nb::object perform(nb::handle positional, nb::handle keywords, bool runs) try {
    follow_environment();
    if (!match_arguments(function().parameters, flatten(positional, keywords), values_, others_)) {
      call(self_.attr("_refuse_call"), positional, keywords);
      throw InternalError("Python accepts arguments that an array function does not");
    }
    for (std::size_t index = 0; index < values_.size(); ++index) {
      if (!convert(index)) return nb::borrow(Py_NotImplemented);
    }
    runs_now_ = runs && !runtime::is_recording();
    prepare(runs);
    if (!runs) return nb::make_tuple(describe(), trace().obstacle, find_link());
    const nb::object link = joins_torch() ? find_link() : nb::none();
    if (!link.is_none() && nb::hasattr(link, "run_unfused")) {
      const nb::object undo = undo_.is_valid() ? std::move(undo_) : nb::none();
      return call(link.attr("run_unfused"), self_, positional, keywords, undo);
    }
    run();
    if (!link.is_none()) link.attr("guard")(values_of(trace().outputs), inputs());
    if (!trace().assemble.is_none()) return trace().assemble(values_of(trace().outputs));
    return trace().outputs.empty() ? nb::none() : value_of(trace().outputs[0]);
  } catch (Error& error) {
    if (!claim(error)) error.span = nb::cast<SourceSpan>(hooks.ask("find_user_line"));
    throw;
  }

 private:
  using Kind = ArrayFunction::Kind;
  const Trace& trace() const { return static_cast<const Trace&>(*trace_); }
  ArrayFunction& function() const { return static_cast<ArrayFunction&>(function_); }

  /// None, unless PyTorch's graph needs an edge between two of this call's results.
  nb::object find_link() const {
    if (trace().find_link.is_none()) return nb::none();
    return call(trace().find_link, inputs());
  }

  nb::object inputs() const {
    return tuple_of(signature_.inputs,
                    [](const calls::Input* each) { return in_python(each).object; });
  }

  void launch() override {
    if (trace().watch_errors.is_none()) return calls::ArrayCall::launch();
    const nb::object report = call(trace().watch_errors, inputs());
    calls::ArrayCall::launch();
    call(report, in_python(results_.back()).object);
  }

  /// In the form of a vectorcall, with the names after all of the values.
  CallArguments flatten(nb::handle positional, nb::handle keywords) {
    const std::span<PyObject*> items = items_of(positional.ptr());
    if (keywords.is_none()) return {items.data(), items.size()};
    const auto count = static_cast<std::size_t>(PyDict_GET_SIZE(keywords.ptr()));
    PyObject** values =
        std::pmr::polymorphic_allocator<PyObject*>(&arena_).allocate(items.size() + 2 * count);
    PyObject** named = std::ranges::copy(items, values).out;
    for (Py_ssize_t next = 0; PyDict_Next(keywords.ptr(), &next, named + count, named) != 0;) {
      held_.push_back(nb::borrow(*named++));
    }
    return {values, items.size(), {named, count}};
  }

  /// Gives false if an operand is of no type that the function knows, and it has not raised.
  bool convert(std::size_t index) try {
    const Kind kind = function().kinds[index];
    if (kind == Kind::Operand) return convert_operand(values_[index], index);
    if (kind == Kind::Value || values_[index].is_none()) {
      reader_.add_value(values_[index], index);
    } else {
      convert_scalar(values_[index], index, kind);
    }
    return true;
  } catch (const UnsuitableArray& error) {
    calls::refuse_argument(to_text(function().parameters[index].name), error);
  }

  bool convert_operand(nb::handle value, std::size_t index) {
    const bool is_number = PyFloat_CheckExact(value.ptr()) || PyLong_Check(value.ptr());
    if (!is_number && reader_.add_array(value, index)) return true;
    const std::optional<ScalarKind> kind = scalar_kind(value);
    if (!kind) {
      self_.attr("_refuse_operand")(value);
      return false;
    }
    if (kind == ScalarKind::Int && reader_.add_number(value, index, to_int64(value))) return true;
    if (kind == ScalarKind::Float && reader_.add_number(value, index, to_double(value)))
      return true;
    reader_.add_value(value, index);
    return true;
  }

  void convert_scalar(nb::handle value, std::size_t index, Kind wanted) {
    const std::optional<ScalarKind> kind = scalar_kind(value);
    // An annotation converts nothing in the plain function: a NumPy scalar keeps its dtype.
    if (!function_.is_built_in && kind && (wanted == Kind::Float || kind != ScalarKind::Float)) {
      const bool is_int = PyLong_CheckExact(value.ptr());
      if (!is_int && !PyFloat_CheckExact(value.ptr())) return reader_.add_value(value, index);
      if (is_int && reader_.add_number(value, index, to_int64(value))) return;
    }
    if (wanted == Kind::Float) {
      if (kind && reader_.add_number(value, index, to_double(value))) return;
      throw UnsuitableArray("a float", describe_object(value));
    }
    if (kind != ScalarKind::Int && !PyBool_Check(value.ptr())) {
      throw UnsuitableArray("an int", describe_object(value));
    }
    if (reader_.add_number(value, index, to_int64(value))) return;
    throw UnsuitableArray("an int from -2**63 to 2**63 - 1", "one outside that range");
  }

  nb::object value_of(const Trace::Output& output) const {
    using enum Trace::Output::Kind;
    if (output.kind == Size) return nb::int_(graph::evaluate(std::get<1>(output.source), symbols_));
    const std::size_t position = std::get<0>(output.source);
    if (output.kind == Value) return nb::borrow(values_[position]);
    return in_python((output.kind == Result ? results_ : signature_.inputs)[position]).object;
  }

  nb::object values_of(const std::vector<Trace::Output>& outputs) const {
    return tuple_of(outputs, [&](const Trace::Output& output) { return value_of(output); });
  }

  bool has_objects_of(const calls::Trace& trace) const override {
    return reader_.has_objects(static_cast<const Trace&>(trace).objects);
  }

  bool capture(const calls::Trace& trace) override {
    for (const nb::object& value : static_cast<const Trace&>(trace).captured) {
      PythonInput& input = reader_.inputs.emplace_back(value, 0);
      if (PyFloat_CheckExact(value.ptr())) {
        input.set(PyFloat_AS_DOUBLE(value.ptr()));
      } else if (PyLong_CheckExact(value.ptr())) {
        input.set(nb::cast<std::int64_t>(value));
      } else if (input.opened.try_open(value)) {
        input.set(input.opened);
      } else {
        return false;  // The next trace says why not, at the line that uses it.
      }
      signature_.inputs.push_back(&input);
    }
    return true;
  }

  bool meets_precondition(const calls::Trace& candidate) const override {
    const auto& trace = static_cast<const Trace&>(candidate);
    if (!trace.suits_numpy.is_none() && !call(trace.suits_numpy, runs_now_).is(Py_True))
      return false;
    return trace.precondition.is_none() ||
           call(trace.precondition, values_of(trace.conditioned)).is(Py_True);
  }

  /// The fields of the tracer's `Input`.
  static nb::object describe_input(const calls::Input* input) {
    const PythonInput& given = in_python(input);
    if (input->array == nullptr) return nb::make_tuple(given.parameter, given.kind, given.object);
    const runtime::View& view = *given.argument.view;
    return nb::make_tuple(given.parameter, given.kind, given.object, view.dtype, view.extents(),
                          given.axes(), view.contiguous);
  }

  std::shared_ptr<calls::Trace> make_trace(std::shared_ptr<calls::Trace> earlier) override {
    const bool is_first = !earlier;
    const nb::object history = earlier ? static_cast<Trace&>(*earlier).history : nb::none();
    earlier.reset();
    const nb::object outcome = run_tracer(history);
    undo_ = outcome.attr("undo");
    auto trace = std::make_shared<Trace>(reader_.objects, outcome);
    auto& graph = nb::cast<graph::Graph&>(outcome.attr("graph"));
    trace->compiled = function_.graphs.compile(std::move(graph));
    if (trace->serves_one_call || function_.is_built_in) return trace;
    anchor(trace->dependencies, trace->objects);
    // A new model may replace an old one long before the next full collection.
    if (is_first && !trace->dependencies.anchors.empty()) drop_orphans();
    return trace;
  }

  nb::object run_tracer(nb::handle history) {
    const bool is_flat = signature_.flattened != nullptr;
    try {
      const nb::object inputs = tuple_of(signature_.inputs, describe_input);
      return self_.attr("_trace")(std::vector(values_.begin(), values_.end()), inputs, history,
                                  is_flat, runs_now_);
    } catch (const nb::python_error& error) {
      if (!is_flat || !error.matches(PyExc_Exception)) throw;
    }
    // It fails again, and this time names the shapes that the user knows.
    signature_.finish(calls::SizePolicy::Dynamic);
    return run_tracer(history);
  }

  calls::Input& make_result(calls::Library library, ir::Scalar dtype,
                            runtime::Extents shape) override {
    const nb::object made =
        library == calls::Library::Lanewise
            ? checked(wrap(runtime::Tensor::allocate(*lowering_->device, dtype, shape,
                                                     runtime::Contents::Undefined)))
            : (library == calls::Library::Torch ? empty_torch : empty_numpy)(shape, dtype);
    PythonInput& result = reader_.inputs.emplace_back(made, 0);
    ensure(result.opened.open(made), "a result is no array");
    result.set(result.opened);
    return result;
  }

  /// The function shows its own dependencies to the cycle collector, so a graph needs a copy.
  /// That keeps the trace's anchors alive.
  std::shared_ptr<runtime::Guard> copy_guard() const override {
    auto copy = std::make_shared<Dependencies>(trace().dependencies);
    copy->for_each_reference([](Reference& each) { each = Reference(each.get()); });
    return copy;
  }

  void refuse_recording() const override {
    call(self_.attr("_refuse_recording"), trace().obstacle);
  }

  bool has_only_literals() const override {
    nb::list numbers;
    for (const calls::Input* input : signature_.inputs) {
      if (input->kind == calls::Input::Kind::Float) numbers.append(in_python(input).object);
    }
    return numbers.empty() || are_literals(numbers).is(Py_True);
  }

  void join_torch(calls::TorchNode& node) const override {
    const auto arranged = [](const calls::Input* input) {
      const nb::object& tensor = in_python(input).object;
      return input->order() == 0 ? tensor : call(tensor.attr("permute"), input->axes());
    };
    join_graph(nb::cast(std::move(node.pullback)), tuple_of(node.saved, arranged),
               tuple_of(node.targets, arranged), tuple_of(node.outputs, arranged), node.written);
  }

  nb::handle self_;
  std::pmr::vector<nb::handle> values_{function().parameters.size(), &arena_};
  OtherArguments others_;
  /// The keywords' values, since the user's code may be able to change their dict.
  std::pmr::vector<nb::object> held_{&arena_};
  SignatureReader reader_{signature_, function_.policy};
  nb::object undo_;
  bool runs_now_ = false;
};

nb::object call_now(nb::handle function, nb::handle positional, nb::handle keywords) {
  const torch::WithoutDynamo undisturbed;
  try {
    return ArrayCall(function).perform(positional, keywords, true);
  } catch (const calls::MisalignedArgument&) {
    if (runtime::is_recording()) throw;
    nb::object result = hooks.ask("call_on_copies", function, positional, keywords);
    if (result.is(Py_NotImplemented)) throw;
    return result;
  }
}

PyObject* call_function(PyObject* self, PyObject* positional, PyObject* keywords) {
  if (!nb::inst_ready(self))
    return PyErr_Format(PyExc_TypeError, "the function is not initialised");
  try {
    const nb::handle named = keywords != nullptr ? keywords : Py_None;
    if (current_tracer == Py_None) return call_now(self, positional, named).release().ptr();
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

}  // namespace

void bind_array_function(nb::module_& module) {
  nb::class_<ArrayFunction>(module, "ArrayFunction",
                            collected<ArrayFunction>(slot(Py_tp_call, call_function),
                                                     slot(Py_tp_descr_get, bind_to_instance)))
      .def(nb::init<std::string, const nb::sequence&, calls::SizePolicy, bool>())
      .def("_compile", [](nb::pointer_and_handle<ArrayFunction> self, const nb::tuple& positional,
                          const nb::dict& keywords) {
        return ArrayCall(self.h).perform(positional, keywords, false);
      });
  module.def("current_tracer", [] { return nb::borrow(current_tracer); });
  module.def("set_tracer", [](nb::handle one) { current_tracer = one.ptr(); }, nb::arg().none());
  module.def("list_members", list_members, nb::arg().none());
  module.def("may_overlap", [](nb::handle first, nb::handle second) {
    PythonArray a;
    PythonArray b;
    return a.try_open(first) && b.try_open(second) && may_overlap(a.view(), b.view());
  });
  module.def("class_version", class_version);
}

}  // namespace lanewise::bindings
