#include "calls/torch_recorder.h"

#include "runtime/running.h"
#include "support/text.h"

namespace lanewise::calls {
namespace {

const runtime::View& arranged_view(const Input& input) {
  return input.order() == 0 ? input.array->view() : *input.argument.view;
}

}  // namespace

TorchRecorder::TorchRecorder(const autograd::Call& call, std::span<Input* const> inputs)
    : call_(call), inputs_(inputs) {
  std::vector<bool> wanted;
  wanted.reserve(inputs.size());
  for (const Input* input : inputs) {
    const Array* array = input->array;
    wanted.push_back(array != nullptr && array->is_torch() && array->requires_gradient());
  }
  autograd::BackwardPass pass(call, std::move(wanted));
  if (pass.outputs().empty()) return;
  node_ = std::make_unique<TorchNode>(TorchNode{{std::move(pass), call.device}});
  for (int at = 0; at < std::ssize(inputs); ++at) {
    const Array* array = inputs[at]->array;
    if (array == nullptr) continue;
    if (autograd::is_tracked(array->tensor())) {
      autograd::refuse(
          concat('\'', call.program.graph().name, "' has both a Tensor and a PyTorch ",
                 "tensor that require gradients, and no backward pass would reach both"),
          "detach() the one whose gradient you do not need.");
    }
    if (array->is_torch() && array->device() != nullptr) {
      autograd::refuse(
          "only PyTorch's tensors in the host's memory can get a gradient from Lanewise",
          "Make the call under torch.no_grad(), or within a torch.autograd.Function.");
    }
    if (call.program.writes(at)) check_write(at);
  }
}

void TorchRecorder::check_write(int argument) const {
  if (!node_->pullback.pass.has_output(argument)) return;
  const Array& array = *inputs_[argument]->array;
  if (!array.is_torch()) {
    autograd::refuse(concat(call_.describe_write(argument), " with values that require a gradient ",
                            "from PyTorch, but it is no PyTorch tensor, and so cannot carry one"),
                     "Pass a tensor from torch.empty, or make the call under torch.no_grad().");
  }
  if (array.is_leaf()) {
    autograd::refuse(
        concat(call_.describe_write(argument),
               " in place, but it is a leaf that requires a gradient, or a view of one"),
        "Update parameters under torch.no_grad().");
  }
}

void TorchRecorder::save() {
  synchronize(call_.device.queue());
  autograd::Pullback& pullback = node_->pullback;
  pullback.saved.resize(inputs_.size());
  for (int at = 0; at < std::ssize(inputs_); ++at) {
    if (!pullback.pass.reads(at)) continue;
    const Input& input = *inputs_[at];
    const runtime::View& view = *call_.arguments[at].view;
    if (input.array->is_torch() && !call_.writes_within(view.first_byte, view.end_byte)) {
      pullback.lent.push_back({at, arranged_view(input), view});
      node_->saved.push_back(&input);
    } else {
      pullback.saved[at] = autograd::save_argument(call_, at, input.array->tensor());
    }
  }
}

TorchNode& TorchRecorder::finish(std::span<Input* const> results) {
  autograd::Pullback& pullback = node_->pullback;
  for (const int number : pullback.pass.outputs()) {
    const graph::Buffer& buffer = call_.program.graph().buffers[number];
    const bool is_result = buffer.role == graph::Buffer::Role::Result;
    if (!is_result) node_->written.push_back(node_->outputs.size());
    node_->outputs.push_back((is_result ? results : inputs_)[buffer.position]);
    pullback.outputs.push_back(arranged_view(*node_->outputs.back()));
  }
  for (const int at : pullback.pass.targets()) {
    node_->targets.push_back(inputs_[at]);
    pullback.targets.push_back(arranged_view(*inputs_[at]));
  }
  return *node_;
}

}  // namespace lanewise::calls
