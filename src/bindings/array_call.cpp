#include "bindings/array_call.h"

#include <algorithm>
#include <optional>

#include "bindings/array_source.h"
#include "bindings/devices.h"
#include "bindings/matched_call.h"
#include "bindings/recording.h"
#include "bindings/running.h"
#include "bindings/tape_call.h"
#include "bindings/tape_escape.h"
#include "bindings/tensor.h"
#include "bindings/torch.h"
#include "bindings/torch_call.h"
#include "devices/emulated/processor.h"
#include "devices/gpu/device.h"
#include "devices/registry.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

using runtime::ArrayProgram;

constinit Imported find_user_line("lanewise._arrays.lines", "find_user_line");
constinit Imported call_on_copies("lanewise._misaligned", "call_on_copies");
constinit Imported empty_numpy("lanewise._arrays.foreign", "empty_numpy");
constinit Imported empty_torch("lanewise._arrays.foreign", "empty_torch");

array::Machine find_machine(const runtime::Device& device) {
  if (const auto* gpu = dynamic_cast<const gpu::Device*>(&device)) {
    return array::Machine::of_gpu(gpu->properties().target);
  }
  const std::optional<emulated::Processor> processor = emulated::find_processor(device.name());
  if (!processor && &device != &devices::cpu_device()) return {};
  const Target target = processor ? processor->target : devices::cpu_device().target();
  return array::Machine::of_host(target.vector_bytes, target.vector_registers);
}

class ArrayCall : private MatchedCall {
 public:
  explicit ArrayCall(nb::handle function) : MatchedCall(function) {}

  /// Gives false if an operand is of no type that the function knows, and it has not raised.
  bool prepare(nb::handle positional, nb::handle keywords, bool will_run) {
    follow_environment();
    if (!match(positional, keywords)) return false;
    trace_->program.check(arguments_, symbols_);
    lowering_ = &trace_->program.lower(choose_device(), arguments_, find_machine);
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
    const bool hides_numbers = !function_.is_built_in() || signature_.has_float_constant();
    tape::CallRecorder recorder(as_call(), tensors,
                                tape::find_constants(list_inputs(), hides_numbers));
    launch();
    std::pmr::vector<const runtime::Tensor*> results(&arena_);
    for (const Input& result : results_) results.push_back(result.array.tensor());
    recorder.finish(results);
  }

  void launch() {
    if (is_recording()) {
      const auto dependencies = dependencies_for_graph();
      for (Binding& binding : bind()) {
        binding.origin.dependencies = dependencies;
        record(std::move(binding));
      }
      return;
    }
    sync(lowering_->device->queue());
    if (may_move_) for_each_written_torch_tensor(torch::bump_version);
    for (std::size_t at = 0; at < arguments_.size(); ++at) {
      if (trace_->program.writes(at)) runtime::note_write(*arguments_[at].view);
    }
    for (std::size_t stage = 0; stage < lowering_->stages.size(); ++stage) {
      runtime::WordBuffer words;
      const auto& executable = resolve(stage, words).executable;
      if (runtime::is_empty_grid(words.span())) continue;
      const runtime::Choice choice = executable->choose(words.span());
      secure_arrays(choice.length);
      run_now(executable, choice, words.span());
    }
  }

  std::vector<Binding> bind() {
    std::vector<std::shared_ptr<const void>> owners;
    for_each_array([&](const Input& input, std::size_t) { owners.push_back(input.array.owner()); });
    for (const Input& result : results_) owners.push_back(result.array.owner());
    for (const runtime::Tensor& temporary : temporaries_) owners.push_back(temporary.owner());

    std::vector<Binding> bindings;
    for (std::size_t stage = 0; stage < lowering_->stages.size(); ++stage) {
      runtime::WordBuffer buffer;
      const runtime::LaunchTable::Entry& entry = resolve(stage, buffer);
      const runtime::Words words = buffer.span();
      Binding& binding = bindings.emplace_back(Binding{
          {entry.executable, entry.executable->choose(words), {words.begin(), words.end()}, owners},
          entry.device,
          entry.specialization});
      binding.records_gradients = tape::is_enabled();
      for_each_written_torch_tensor(
          [&](nb::handle tensor) { binding.written_torch_tensors.push_back(nb::borrow(tensor)); });
      for_each_array([&](const Input& input, std::size_t /*position*/) {
        if (!input.array.torch_tensor().is_valid()) return;
        binding.origin.torch_tensors.push_back({input.object, input.array.view()});
      });
      for (const Input& result : results_) {
        if (!result.array.is_torch()) continue;
        binding.origin.torch_tensors.push_back({result.object, result.array.view()});
        binding.written_torch_tensors.push_back(result.object);
      }
    }
    return bindings;
  }

  nb::object obstacle() const { return trace_->obstacle; }

  ArraySource source() const {
    return {trace_->program.graph(), {arguments_, result_views_, {}, symbols_}};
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
    if (std::string_view(error.what()).starts_with(array::kTakeFailure)) {
      error.kind = ErrorKind::Bounds;
    }
    if (error.kernel.empty()) error.kernel = function_.name();
    if (error.span.line != 0 && !function_.is_built_in()) return;
    const nb::object line = find_user_line.get()();
    error.span = {to_text(line[0]), nb::cast<int>(line[1]), nb::cast<int>(line[2]),
                  nb::cast<int>(line[3])};
  }

 private:
  template <typename Visit>
  void for_each_written_torch_tensor(const Visit& visit) const {
    for_each_array([&](const Input& input, std::size_t position) {
      const nb::handle tensor = input.array.torch_tensor();
      if (tensor.is_valid() && trace_->program.writes(position)) visit(tensor);
    });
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

  tape::Call as_call() const {
    return {trace_->program, trace_->derivatives, arguments_,
            symbols_,        *lowering_->device,  find_machine};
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
    tape::refuse("no gradient can flow through from_dlpack to the Parameter that a Tensor shares",
                 "Pass the Parameter itself, or share parameter.detach().");
  }

  bool is_taped() const {
    bool is_tracked = false;
    for_each_array([&](const Input& input, std::size_t) {
      is_tracked = is_tracked || tape::is_tracked(input.array.tensor());
    });
    return is_tracked && tape::is_enabled();
  }

  runtime::Device& choose_device() const {
    runtime::Device* chosen = nullptr;
    std::size_t chooser = 0;
    for_each_array([&](const Input& input, std::size_t position) {
      runtime::Device* device = input.array.device();
      if (device == nullptr || device == chosen) return;
      if (chosen != nullptr) {
        const std::vector<array::Argument>& names = trace_->program.graph().arguments;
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
  Imported* foreign_maker() const {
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
    const array::Graph& graph = trace_->program.graph();
    Imported* maker = foreign_maker();
    result_views_.reserve(graph.results.size());
    for (const int number : graph.results) {
      const array::Buffer& buffer = graph.buffers[number];
      const runtime::InlineArray<std::int64_t, kMaxRank> sizes(buffer.shape.size());
      for (std::size_t axis = 0; axis < buffer.shape.size(); ++axis) {
        sizes[axis] = array::evaluate(buffer.shape[axis], symbols_);
      }
      const runtime::View* flattened = signature_.flattened();
      const runtime::Extents shape = flattened != nullptr ? flattened->extents() : sizes.span();
      const nb::object made =
          maker != nullptr ? maker->get()(to_tuple(shape), static_cast<int>(buffer.dtype))
                           : wrap(runtime::Tensor::allocate(*lowering_->device, buffer.dtype, shape,
                                                            runtime::Contents::Undefined));
      Input& result = results_.emplace_back(made, 0);
      ensure(result.array.open(made), "a result is no array");
      result.argument.view = &result.array.view();
      if (flattened != nullptr) result.flatten();
      result_views_.push_back(result.argument.view);
    }
  }

  const runtime::LaunchTable::Entry& resolve(std::size_t stage, runtime::WordBuffer& words) {
    return ArrayProgram::resolve(*lowering_, stage,
                                 {arguments_, result_views_, temporaries_, symbols_}, words);
  }

  nb::object value_of(const Trace::Output& output) const {
    const auto position = static_cast<std::ptrdiff_t>(output.position);
    if (output.kind == Trace::Output::Kind::Result) {
      return std::next(results_.begin(), position)->object;
    }
    if (output.kind == Trace::Output::Kind::Value) return values_[output.position];
    const Inputs& inputs = signature_.inputs();
    if (position < std::ssize(inputs)) return std::next(inputs.begin(), position)->object;
    return trace_->captured[output.position - inputs.size()];
  }

  Inputs results_{&arena_};
  std::pmr::vector<const runtime::View*> result_views_{&arena_};
  ArrayProgram::Lowering* lowering_ = nullptr;
  std::vector<runtime::Tensor> temporaries_;
  std::optional<torch::CallRecorder> torch_recorder_;
  bool may_move_ = false;  ///< Whether any argument may.
  Pins pins_;
};

}  // namespace

nb::object call_now(nb::handle function, nb::handle positional, nb::handle keywords) {
  const torch::WithoutDynamo undisturbed;
  ArrayCall call(function);
  try {
    if (!call.prepare(positional, keywords, true)) return nb::borrow(Py_NotImplemented);
    call.run();
  } catch (Error& error) {
    const bool is_misaligned = std::string_view(error.what()).ends_with("misaligned array");
    if (is_misaligned && !is_recording()) {
      nb::object result = call_on_copies(function, positional,
                                         keywords.is_valid() ? keywords : nb::handle(Py_None));
      if (!result.is(Py_NotImplemented)) return result;
    }
    call.locate(error);
    throw;
  }
  return call.returned_value();
}

nb::tuple compile_call(nb::handle function, nb::handle positional, nb::handle keywords) {
  ArrayCall call(function);
  nb::list launches;
  try {
    ensure(call.prepare(positional, keywords, false), "an operator was compiled for no operand");
    for (Binding& binding : call.bind()) {
      binding.launch.owners.clear();
      binding.written_torch_tensors.clear();
      binding.origin.torch_tensors.clear();
      launches.append(nb::cast(std::move(binding)));
    }
  } catch (Error& error) {
    call.locate(error);
    throw;
  }
  return nb::make_tuple(launches, call.source(), call.obstacle());
}

}  // namespace lanewise::bindings
