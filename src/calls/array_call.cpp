#include "calls/array_call.h"

#include "autograd/escapes.h"
#include "devices/machine_of.h"
#include "devices/registry.h"
#include "runtime/array_stages.h"
#include "runtime/recording.h"
#include "support/text.h"

namespace lanewise::calls {

/// With each one's position among the graph's arguments.
template <typename Visit>
void ArrayCall::for_each_array(const Visit& visit) const {
  std::size_t position = 0;
  for (const Input* input : signature_.inputs) {
    if (input->array != nullptr) visit(*input->array, position);
    ++position;
  }
}

void ArrayCall::prepare(bool will_run) {
  signature_.finish(function_.policy);
  own_inputs_ = signature_.inputs.size();
  find_trace();
  program().check(arguments_, symbols_);
  lowering_ = &program().lower(choose_device(), arguments_, devices::machine_of);
  if (will_run && may_move_) ask_torch();
  allocate_results();
  temporaries_ = runtime::ArrayProgram::allocate_temporaries(*lowering_, symbols_);
}

void ArrayCall::find_trace() {
  std::shared_ptr<Trace> earlier;
  std::size_t position = 0;
  while (std::shared_ptr<Trace> known = function_.traces.candidate(signature_.hash, position++)) {
    if (known->words != signature_.words || !has_objects_of(*known)) continue;
    if (!known->guard->holds()) {
      function_.traces.erase(known);
      --position;
    } else if (adopt(known)) {
      return;
    }
    signature_.inputs.resize(own_inputs_);
    earlier = std::move(known);
  }
  std::shared_ptr<Trace> made = make_trace(std::move(earlier));
  made->words = signature_.words;
  made->hash = signature_.hash;
  ensure(adopt(made), "a trace does not serve the call that it was made for");
  if (!trace_->serves_one_call) function_.traces.insert(trace_);
}

/// It takes the trace if that serves the call.
bool ArrayCall::adopt(std::shared_ptr<Trace>& trace) {
  if (!capture(*trace)) return false;
  arguments_.clear();
  arguments_.reserve(signature_.inputs.size());
  for (const Input* input : signature_.inputs) arguments_.push_back(input->argument);
  if (!trace->compiled->program.accepts(arguments_, symbols_)) return false;
  if (!meets_precondition(*trace)) return false;
  function_.traces.touch(*trace);
  trace_ = std::move(trace);
  return true;
}

/// It also finds whether any array may move.
runtime::Device& ArrayCall::choose_device() {
  runtime::Device* chosen = nullptr;
  std::size_t chooser = 0;
  for_each_array([&](const Array& array, std::size_t position) {
    may_move_ = may_move_ || array.may_move();
    runtime::Device* device = array.device();
    if (device == nullptr || device == chosen) return;
    if (chosen != nullptr) {
      const std::vector<graph::Parameter>& names = program().graph().arguments;
      throw Error(ErrorKind::Launch,
                  concat("the tensors are on different devices: '", names[chooser].name,
                         "' is on '", chosen->name(), "' and '", names[position].name, "' is on '",
                         device->name(), '\''),
                  {}, concat("Move one with .to(\"", chosen->name(), "\")."));
    }
    chosen = device;
    chooser = position;
  });
  return chosen != nullptr ? *chosen : devices::current();
}

void ArrayCall::ask_torch() {
  const Array* trained = nullptr;
  const Array* shared = nullptr;
  bool writes_torch = false;
  for_each_array([&](const Array& array, std::size_t position) {
    if (!array.has_torch_memory()) return;
    const Array*& found = array.is_torch() ? trained : shared;
    if (found == nullptr && array.requires_gradient()) found = &array;
    writes_torch = writes_torch || (array.is_torch() && program().writes(position));
  });
  if (trained != nullptr && trained->records_gradients()) {
    torch_recorder_.emplace(as_call(), signature_.inputs);
    if (!torch_recorder_->has_gradient()) torch_recorder_.reset();
  }
  // What reaches PyTorch's tensors from such a Tensor would take no gradient to its Parameter.
  if (shared != nullptr && (torch_recorder_ || writes_torch) && shared->records_gradients()) {
    autograd::refuse(
        "no gradient can flow through from_dlpack to the Parameter that a Tensor shares",
        "Pass the Parameter itself, or share parameter.detach().");
  }
}

/// That of the first array given. Tensors win over other kinds unless a gradient must reach
/// PyTorch.
Library ArrayCall::library_of_results() const {
  if (torch_recorder_) return Library::Torch;
  const Array* first = nullptr;
  for (const Input* input : std::span(signature_.inputs).first(own_inputs_)) {
    if (input->array == nullptr) continue;
    if (input->array->device() != nullptr) return Library::Lanewise;
    if (first == nullptr) first = input->array;
  }
  const bool is_foreign = first != nullptr && first->library() != Library::Other && !is_taped();
  return is_foreign ? first->library() : Library::Lanewise;
}

void ArrayCall::allocate_results() {
  const graph::Graph& graph = program().graph();
  const Library library = library_of_results();
  const runtime::View* flattened = signature_.flattened;
  results_.reserve(graph.results.size());
  result_views_.reserve(graph.results.size());
  for (const int number : graph.results) {
    const graph::Buffer& buffer = graph.buffers[number];
    const runtime::InlineArray<std::int64_t, kMaxRank> sizes(buffer.shape.size());
    for (std::size_t axis = 0; axis < buffer.shape.size(); ++axis) {
      sizes[axis] = graph::evaluate(buffer.shape[axis], symbols_);
    }
    const runtime::Extents shape = flattened != nullptr ? flattened->extents() : sizes.span();
    Input& result = *results_.emplace_back(&make_result(library, buffer.dtype, shape));
    if (flattened != nullptr) result.flatten(result.array->view());
    result_views_.push_back(result.argument.view);
  }
}

void ArrayCall::run() {
  if (torch_recorder_) {
    secure_arrays(runtime::Length::Long);
    torch_recorder_->save();
    launch();
    return join_torch(torch_recorder_->finish(results_));
  }
  if (!is_taped()) return launch();
  secure_arrays(runtime::Length::Long);
  std::pmr::vector<const runtime::Tensor*> tensors(arguments_.size(), &arena_);
  for_each_array([&](const Array& array, std::size_t at) { tensors[at] = array.tensor(); });
  autograd::CallRecorder recorder(as_call(), tensors, has_constants());
  launch();
  std::pmr::vector<const runtime::Tensor*> results(&arena_);
  for (const Input* result : results_) results.push_back(result->array->tensor());
  recorder.finish(results);
}

void ArrayCall::launch() {
  if (runtime::is_recording()) {
    if (trace_->serves_one_call) refuse_recording();
    for (runtime::Command& command : bind()) record(std::move(command));
    return;
  }
  synchronize(lowering_->device->queue());
  for_each_array([&](const Array& array, std::size_t position) {
    if (!program().writes(position)) return;
    if (array.has_torch_memory()) array.note_write();
    runtime::note_write(*arguments_[position].view);
  });
  run_stages(*lowering_, operands(), [this](runtime::Length length) { secure_arrays(length); });
}

std::vector<runtime::Command> ArrayCall::bind() {
  runtime::Command model{.guard = copy_guard(), .records_gradients = autograd::is_enabled()};
  for_each_array(
      [&](const Array& array, std::size_t at) { add_operand(model, array, program().writes(at)); });
  for (const Input* result : results_) add_operand(model, *result->array, true);
  return bind_stages(*lowering_, operands(), std::move(model));
}

std::pair<std::vector<runtime::Command>, exporting::ArraySource> ArrayCall::describe() {
  std::vector<runtime::Command> commands = bind();
  for (runtime::Command& command : commands) command.release_arguments();
  return {std::move(commands), exporting::ArraySource(program().graph(), operands())};
}

bool ArrayCall::claim(Error& error) const {
  if (error.kernel.empty()) error.kernel = function_.name;
  return error.span.line != 0 && !function_.is_built_in;
}

/// The last step before other libraries' memory is used for that long.
void ArrayCall::secure_arrays(runtime::Length length) {
  if (!may_move_ || !pins_.empty()) return;
  const bool is_pinning = needs_pins(length);
  for_each_array([&](const Array& array, std::size_t /*position*/) {
    if (!is_pinning) return array.check_place();
    if (array.may_move()) pins_.push_back(array.pin());
  });
}

autograd::Call ArrayCall::as_call() const {
  return {program(),          trace_->compiled->derivatives,
          arguments_,         symbols_,
          *lowering_->device, devices::machine_of};
}

/// Besides tracked tensors and literals. A user's own function may hide any number.
bool ArrayCall::has_constants() const {
  if (!autograd::has_open_escapes()) return true;
  bool has_others = !function_.is_built_in || signature_.has_float_constant;
  for_each_array([&](const Array& array, std::size_t /*position*/) {
    has_others =
        has_others || (ir::is_float(array.view().dtype) && !autograd::is_tracked(array.tensor()));
  });
  return has_others || !has_only_literals();
}

bool ArrayCall::is_taped() const {
  bool is_tracked = false;
  for_each_array([&](const Array& array, std::size_t /*position*/) {
    is_tracked = is_tracked || autograd::is_tracked(array.tensor());
  });
  return is_tracked && autograd::is_enabled();
}

}  // namespace lanewise::calls
