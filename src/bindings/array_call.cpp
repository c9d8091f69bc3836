// One call of a function on arrays, from Python objects to launches and results.
#include <algorithm>
#include <optional>

#include "autograd/escapes.h"
#include "bindings/devices.h"
#include "bindings/matched_call.h"
#include "bindings/members.h"
#include "bindings/module.h"
#include "bindings/torch.h"
#include "bindings/torch_call.h"
#include "devices/machine_of.h"
#include "export/gpu_text.h"
#include "runtime/array_stages.h"
#include "runtime/recording.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using runtime::ArrayProgram;

constinit Lazy find_user_line(hooks, "find_user_line");
constinit Lazy empty_numpy(hooks, "empty_numpy");
constinit Lazy empty_torch(hooks, "empty_torch");

constinit Lazy find_constants(hooks, "find_constants");

/// What this thread is tracing into. The frame that set it keeps it alive.
thread_local PyObject* current_tracer = nullptr;

class ArrayCall : private MatchedCall {
 public:
  explicit ArrayCall(nb::handle function) : MatchedCall(function) {}

  /// Gives false if an operand is of no type that the function knows, and it has not raised.
  bool prepare(nb::handle positional, nb::handle keywords, bool will_run) {
    follow_environment();
    if (!match(positional, keywords)) return false;
    trace_->program.check(arguments_, symbols_);
    lowering_ = &trace_->program.lower(choose_device(), arguments_, devices::machine_of);
    for_each_array([&](const Input& input, std::size_t /*position*/) {
      may_move_ = may_move_ || input.array.may_move();
    });
    if (will_run && may_move_ && concerns_autograd()) {
      torch_recorder_.emplace(as_call(), list_inputs());
      if (!torch_recorder_->has_gradient()) torch_recorder_.reset();
    }
    if (will_run && may_move_) check_shared_parameters();
    allocate_results();
    temporaries_ = ArrayProgram::allocate_temporaries(*lowering_, symbols_);
    return true;
  }

  void run() {
    if (torch_recorder_) {
      secure_arrays(runtime::Length::Long);
      torch_recorder_->save();
      launch();
      return torch_recorder_->finish(results_);
    }
    if (!is_taped()) return launch();
    secure_arrays(runtime::Length::Long);
    std::pmr::vector<const runtime::Tensor*> tensors(arguments_.size(), &arena_);
    for_each_array([&](const Input& input, std::size_t at) { tensors[at] = input.array.tensor(); });
    autograd::CallRecorder recorder(as_call(), tensors, constants());
    launch();
    std::pmr::vector<const runtime::Tensor*> results(&arena_);
    for (const Input& result : results_) results.push_back(result.array.tensor());
    recorder.finish(results);
  }

  void launch() {
    if (runtime::is_recording()) {
      if (!trace_->obstacle.is_none()) call(self_.attr("_refuse_recording"), trace_->obstacle);
      for (runtime::Command& command : bind()) record(std::move(command));
      return;
    }
    synchronize(lowering_->device->queue());
    if (may_move_) {
      for_each_array([&](const Input& input, std::size_t position) {
        const nb::handle tensor = input.array.torch_tensor();
        if (tensor.is_valid() && trace_->program.writes(position)) torch::bump_version(tensor);
      });
    }
    for (std::size_t at = 0; at < arguments_.size(); ++at) {
      if (trace_->program.writes(at)) runtime::note_write(*arguments_[at].view);
    }
    run_stages(*lowering_, operands(), [this](runtime::Length length) { secure_arrays(length); });
  }

  std::vector<runtime::Command> bind() {
    // The function shows its own dependencies to the cycle collector, so a graph needs a copy.
    runtime::Command model{.guard = std::make_shared<Dependencies>(trace_->dependencies),
                           .records_gradients = autograd::is_enabled()};
    const auto add = [&](const Input& input, bool is_written) {
      model.launch.owners.push_back(input.array.owner());
      if (auto foreign = input.array.as_foreign(input.object, is_written)) {
        model.foreign_tensors.push_back(std::move(foreign));
      }
    };
    for_each_array(
        [&](const Input& input, std::size_t at) { add(input, trace_->program.writes(at)); });
    for (const Input& result : results_) add(result, true);
    return bind_stages(*lowering_, operands(), std::move(model));
  }

  /// The launches, which must never be run, an `ArraySource`, and the trace's obstacle.
  nb::tuple describe() {
    std::vector<runtime::Command> commands = bind();
    for (runtime::Command& command : commands) command.release_arguments();
    return nb::make_tuple(commands, exporting::ArraySource(trace_->program.graph(), operands()),
                          trace_->obstacle);
  }

  nb::object returned_value() const {
    const std::vector<Trace::Output>& outputs = trace_->outputs;
    if (trace_->assemble.is_none()) return outputs.empty() ? nb::none() : value_of(outputs[0]);
    const nb::object tuple = checked(PyTuple_New(std::ssize(outputs)));
    for (Py_ssize_t index = 0; index < std::ssize(outputs); ++index) {
      PyTuple_SET_ITEM(tuple.ptr(), index, value_of(outputs[index]).release().ptr());
    }
    return trace_->assemble(tuple);
  }

  void locate(Error& error) const {
    if (std::string_view(error.what()).starts_with(fusion::kTakeFailure)) {
      error.kind = ErrorKind::Bounds;
    }
    if (error.kernel.empty()) error.kernel = function_.name;
    if (error.span.line != 0 && !function_.is_built_in) return;
    const nb::object line = find_user_line.get()();
    error.span = {to_text(line[0]), nb::cast<int>(line[1]), nb::cast<int>(line[2]),
                  nb::cast<int>(line[3])};
  }

 private:
  ArrayProgram::Operands operands() const {
    return {arguments_, result_views_, temporaries_, symbols_};
  }

  /// What the call has besides tracked tensors. A user's own function may hide any number.
  autograd::Constants constants() const {
    if (!autograd::has_open_escapes()) return autograd::Constants::Unknown;
    bool has_others = !function_.is_built_in || signature_.has_float_constant();
    nb::list numbers;
    for (const Input* input : list_inputs()) {
      if (input->kind == Input::Kind::Float) numbers.append(input->object);
      has_others =
          has_others || (input->array.is_open() && ir::is_float(input->array.view().dtype) &&
                         !autograd::is_tracked(input->array.tensor()));
    }
    if (numbers.empty() && !has_others) return autograd::Constants::None;
    const nb::object found = find_constants(numbers, has_others, autograd::round_of_numbers());
    return static_cast<autograd::Constants>(nb::cast<int>(found));
  }

  /// The last step before other libraries' memory is used for that long.
  void secure_arrays(runtime::Length length) {
    if (!may_move_ || !pins_.empty()) return;
    const bool is_pinning = needs_pins(length);
    for_each_array([&](const Input& input, std::size_t /*position*/) {
      if (!input.array.may_move()) return;
      if (is_pinning) {
        pins_.push_back(input.array.pin());
      } else {
        input.array.check_place();
      }
    });
  }

  autograd::Call as_call() const {
    return {trace_->program,    trace_->compiled->derivatives,
            arguments_,         symbols_,
            *lowering_->device, devices::machine_of};
  }

  /// One for each of the graph's arguments.
  std::vector<const Input*> list_inputs() const {
    std::vector<const Input*> inputs;
    inputs.reserve(arguments_.size());
    for (const Input& input : signature_.inputs()) inputs.push_back(&input);
    for (const Input& input : captured_) inputs.push_back(&input);
    return inputs;
  }

  bool concerns_autograd() const {
    bool requires_gradient = false;
    for_each_array([&](const Input& input, std::size_t /*position*/) {
      requires_gradient =
          requires_gradient || (input.array.is_torch() && torch::requires_gradient(input.object));
    });
    return requires_gradient && torch::records_gradients();
  }

  /// What reaches PyTorch's tensors from such a Tensor would take no gradient to its Parameter.
  void check_shared_parameters() const {
    bool shares = false;
    for_each_array([&](const Input& input, std::size_t /*position*/) {
      shares = shares || shares_trained_parameter(input.array.tensor());
    });
    if (!shares || !torch::records_gradients()) return;
    bool reaches_torch = torch_recorder_.has_value();
    for_each_array([&](const Input& input, std::size_t position) {
      reaches_torch = reaches_torch || (input.array.is_torch() && trace_->program.writes(position));
    });
    if (!reaches_torch) return;
    autograd::refuse(
        "no gradient can flow through from_dlpack to the Parameter that a Tensor shares",
        "Pass the Parameter itself, or share parameter.detach().");
  }

  bool is_taped() const {
    bool is_tracked = false;
    for_each_array([&](const Input& input, std::size_t) {
      is_tracked = is_tracked || autograd::is_tracked(input.array.tensor());
    });
    return is_tracked && autograd::is_enabled();
  }

  runtime::Device& choose_device() const {
    runtime::Device* chosen = nullptr;
    std::size_t chooser = 0;
    for_each_array([&](const Input& input, std::size_t position) {
      runtime::Device* device = input.array.device();
      if (device == nullptr || device == chosen) return;
      if (chosen != nullptr) {
        const std::vector<graph::Parameter>& names = trace_->program.graph().arguments;
        throw Error(ErrorKind::Launch,
                    concat("the tensors are on different devices: '", names[chooser].name,
                           "' is on '", chosen->name(), "' and '", names[position].name,
                           "' is on '", device->name(), '\''),
                    {}, concat("Move one with .to(\"", chosen->name(), "\")."));
      }
      chosen = device;
      chooser = position;
    });
    return chosen != nullptr ? *chosen : current_device();
  }

  /// What makes results like the first array given. Null for Tensors, which win over other kinds
  /// unless a gradient must reach PyTorch.
  Lazy* foreign_maker() const {
    if (torch_recorder_) return &empty_torch;
    const Array* first = nullptr;
    for (const Input& input : signature_.inputs()) {
      if (input.kind != Input::Kind::Array) continue;
      if (input.array.device() != nullptr) return nullptr;
      if (first == nullptr) first = &input.array;
    }
    if (first == nullptr || is_taped()) return nullptr;
    if (first->is_torch()) return &empty_torch;
    return first->is_numpy() ? &empty_numpy : nullptr;
  }

  void allocate_results() {
    const graph::Graph& graph = trace_->program.graph();
    Lazy* maker = foreign_maker();
    result_views_.reserve(graph.results.size());
    for (const int number : graph.results) {
      const graph::Buffer& buffer = graph.buffers[number];
      const runtime::InlineArray<std::int64_t, kMaxRank> sizes(buffer.shape.size());
      for (std::size_t axis = 0; axis < buffer.shape.size(); ++axis) {
        sizes[axis] = graph::evaluate(buffer.shape[axis], symbols_);
      }
      const runtime::View* flattened = signature_.flattened();
      const runtime::Extents shape = flattened != nullptr ? flattened->extents() : sizes.span();
      const nb::object made =
          maker != nullptr ? (*maker)(to_tuple(shape), buffer.dtype)
                           : wrap(runtime::Tensor::allocate(*lowering_->device, buffer.dtype, shape,
                                                            runtime::Contents::Undefined));
      Input& result = results_.emplace_back(made, 0);
      ensure(result.array.open(made), "a result is no array");
      result.argument.view = &result.array.view();
      if (flattened != nullptr) result.flatten(result.array.view());
      result_views_.push_back(result.argument.view);
    }
  }

  nb::object value_of(const Trace::Output& output) const {
    if (output.kind != Trace::Output::Kind::Result) return MatchedCall::value_of(*trace_, output);
    return std::next(results_.begin(), static_cast<std::ptrdiff_t>(output.position))->object;
  }

  Inputs results_{&arena_};
  std::pmr::vector<const runtime::View*> result_views_{&arena_};
  ArrayProgram::Lowering* lowering_ = nullptr;
  std::vector<runtime::Tensor> temporaries_;
  std::optional<torch::CallRecorder> torch_recorder_;
  bool may_move_ = false;  ///< Whether any argument may.
  Pins pins_;
};

nb::object call_now(nb::handle function, nb::handle positional, nb::handle keywords) {
  const torch::WithoutDynamo undisturbed;
  ArrayCall call(function);
  try {
    if (!call.prepare(positional, keywords, true)) return nb::borrow(Py_NotImplemented);
    call.run();
  } catch (Error& error) {
    const bool is_misaligned = std::string_view(error.what()).ends_with("misaligned array");
    if (is_misaligned && !runtime::is_recording()) {
      nb::object result = call_on_copies(function, positional,
                                         keywords.is_valid() ? keywords : nb::handle(Py_None));
      if (!result.is(Py_NotImplemented)) return result;
    }
    call.locate(error);
    throw;
  }
  return call.returned_value();
}

nb::tuple compile_call(nb::pointer_and_handle<ArrayFunction> self, const nb::tuple& positional,
                       const nb::dict& keywords) {
  ArrayCall call(self.h);
  try {
    ensure(call.prepare(positional, keywords, false), "an operator was compiled for no operand");
    return call.describe();
  } catch (Error& error) {
    call.locate(error);
    throw;
  }
}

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

}  // namespace

void bind_array_function(nb::module_& module) {
  nb::class_<ArrayFunction>(module, "ArrayFunction",
                            collected<ArrayFunction>(slot(Py_tp_call, call_function),
                                                     slot(Py_tp_descr_get, bind_to_instance)))
      .def(nb::init<std::string, const nb::sequence&, int, bool>())
      .def("_compile", compile_call);
  module.def("current_tracer",
             [] { return current_tracer != nullptr ? nb::borrow(current_tracer) : nb::none(); });
  module.def(
      "set_tracer",
      [](nb::handle tracer) { current_tracer = tracer.is_none() ? nullptr : tracer.ptr(); },
      nb::arg().none());
  module.def("list_members", list_members, nb::arg().none());
  module.def("may_overlap", [](nb::handle first, nb::handle second) {
    Array a;
    Array b;
    return a.try_open(first) && b.try_open(second) && may_overlap(a.view(), b.view());
  });
  module.def("class_version", class_version);
}

}  // namespace lanewise::bindings
