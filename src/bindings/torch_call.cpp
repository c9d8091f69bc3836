#include "bindings/torch_call.h"

#include "bindings/torch.h"
#include "runtime/running.h"
#include "support/text.h"

namespace lanewise::bindings::torch {
namespace {

using runtime::View;

constinit Lazy join_graph(graph_helpers, "join");

bool is_wanted(const Input* input) {
  return input->array.is_torch() && requires_gradient(input->object);
}

/// The tensor with its axes in the order that the graph has them, so that autograd puts them back.
nb::object as_arranged(const Input& input) {
  if (input.order() == 0) return input.object;
  nb::list axes;
  for (int axis = 0; axis < input.argument.view->rank; ++axis) axes.append(input.source_axis(axis));
  return call(input.object.attr("permute"), axes);
}

/// What `as_arranged` gives.
const View& arranged_view(const Input& input) {
  return input.order() == 0 ? input.array.view() : *input.argument.view;
}

}  // namespace

nb::list pull_back(const autograd::Pullback& pullback, const nb::tuple& saved,
                   const nb::list& seeds) {
  Pins pins;
  const auto open_all = [&](nb::handle tensors) {
    std::vector<std::optional<View>> views;
    for (const nb::handle tensor : tensors) {
      Array array;
      if (!tensor.is_none()) pins.push_back(array.require(tensor, "a backward pass").pin());
      views.push_back(array.is_open() ? std::optional(array.view()) : std::nullopt);
    }
    return views;
  };
  nb::list gradients;
  for (const auto& gradient : pullback.run(open_all(saved), open_all(seeds))) {
    gradients.append(gradient ? wrap(*gradient) : nb::none());
  }
  return gradients;
}

CallRecorder::CallRecorder(const autograd::Call& call, std::vector<const Input*> inputs)
    : call_(call), inputs_(std::move(inputs)) {
  std::vector<bool> wanted;
  wanted.reserve(inputs_.size());
  for (const Input* input : inputs_) wanted.push_back(is_wanted(input));
  autograd::BackwardPass pass(call, std::move(wanted));
  if (pass.outputs().empty()) return;
  pullback_ = std::make_unique<autograd::Pullback>(std::move(pass), call.device);
  for (int at = 0; at < std::ssize(inputs_); ++at) {
    const Array& array = inputs_[at]->array;
    if (autograd::is_tracked(array.tensor())) {
      autograd::refuse(
          concat('\'', call.program.graph().name, "' has both a Tensor and a PyTorch ",
                 "tensor that require gradients, and no backward pass would reach both"),
          "detach() the one whose gradient you do not need.");
    }
    if (array.is_torch() && array.device() != nullptr) {
      autograd::refuse(
          "only PyTorch's tensors in the host's memory can get a gradient from Lanewise",
          "Make the call under torch.no_grad(), or within a torch.autograd.Function.");
    }
    if (call.program.writes(at)) check_write(at);
  }
}

void CallRecorder::check_write(int argument) const {
  if (!pullback_->pass.has_output(argument)) return;
  const Input& input = *inputs_[argument];
  if (!input.array.is_torch()) {
    autograd::refuse(concat(call_.describe_write(argument), " with values that require a gradient ",
                            "from PyTorch, but it is no PyTorch tensor, and so cannot carry one"),
                     "Pass a tensor from torch.empty, or make the call under torch.no_grad().");
  }
  if (is_of_leaf(input.object).is(Py_True)) {
    autograd::refuse(
        concat(call_.describe_write(argument),
               " in place, but it is a leaf that requires a gradient, or a view of one"),
        "Update parameters under torch.no_grad().");
  }
}

void CallRecorder::save() {
  synchronize(call_.device.queue());
  pullback_->saved.resize(inputs_.size());
  for (int at = 0; at < std::ssize(inputs_); ++at) {
    if (!pullback_->pass.reads(at)) continue;
    const Input& input = *inputs_[at];
    const View& view = *call_.arguments[at].view;
    if (input.array.is_torch() && !call_.writes_within(view.first_byte, view.end_byte)) {
      pullback_->lent.push_back({at, arranged_view(input), view});
      saved_.append(as_arranged(input));
    } else {
      pullback_->saved[at] = autograd::save_argument(call_, at, input.array.tensor());
    }
  }
}

void CallRecorder::finish(const Inputs& results) {
  nb::list outputs;
  nb::list written;
  for (const int number : pullback_->pass.outputs()) {
    const graph::Buffer& buffer = call_.program.graph().buffers[number];
    const bool is_result = buffer.role == graph::Buffer::Role::Result;
    const Input& output =
        is_result ? *std::next(results.begin(), buffer.position) : *inputs_[buffer.position];
    if (!is_result) written.append(outputs.size());
    outputs.append(as_arranged(output));
    pullback_->outputs.push_back(arranged_view(output));
  }
  nb::list targets;
  for (const int at : pullback_->pass.targets()) {
    targets.append(as_arranged(*inputs_[at]));
    pullback_->targets.push_back(arranged_view(*inputs_[at]));
  }
  join_graph(nb::cast(std::move(*pullback_)), saved_, targets, outputs, written);
}

}  // namespace lanewise::bindings::torch
