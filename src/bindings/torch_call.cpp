#include "bindings/torch_call.h"

#include <nanobind/stl/shared_ptr.h>

#include <algorithm>
#include <deque>

#include "bindings/module.h"
#include "bindings/running.h"
#include "bindings/tensor.h"
#include "bindings/torch.h"
#include "support/text.h"

namespace lanewise::bindings::torch {
namespace {

using runtime::Tensor;
using runtime::View;

constinit Imported join_graph("lanewise._gradients.torch_graph", "join");
constinit Imported is_leaf_or_view_of_one("lanewise._gradients.torch_graph", "is_of_leaf");

bool is_wanted(const Input* input) {
  return input->array.is_torch() && requires_gradient(input->object);
}

/// The tensor with its axes in the order that the graph has them, so that autograd puts them back.
nb::object as_arranged(const Input& input) {
  if (input.order == 0) return input.object;
  nb::list axes;
  for (int axis = 0; axis < input.arranged.rank; ++axis) axes.append(input.source_axis(axis));
  return call(input.object.attr("permute"), axes);
}

/// What `as_arranged` gives.
const View& arranged_view(const Input& input) {
  return input.order == 0 ? input.array.view() : input.arranged;
}

}  // namespace

/// The backward pass of a node in PyTorch's graph. Python knows it as `_core.TorchPullback`.
class Pullback {
 public:
  /// An argument that PyTorch keeps, and so checks for writes, as it does for its own operations.
  struct Lent {
    int argument;
    View tensor;
    View passed;  ///< The same, but perhaps with one axis.
  };

  Pullback(tape::BackwardPass backward, runtime::Device& home)
      : pass(std::move(backward)), device(&home) {}
  Pullback(const Pullback&) = delete;
  Pullback& operator=(const Pullback&) = delete;
  ~Pullback() = default;

  /// `seeds` has a contiguous tensor or None for each output. Gives a Tensor or None for each
  /// target.
  nb::list run(const nb::tuple& tensors, const nb::list& seeds) const {
    tape::check_saved(saved, pass.graph());
    tape::Gradients held(saved.size());
    for (std::size_t at = 0; at < saved.size(); ++at) {
      if (saved[at]) held[at] = saved[at]->tensor();
    }
    std::vector<const View*> arguments = tape::views_of(held);
    Opened opened;
    for (std::size_t at = 0; at < lent.size(); ++at) {
      const Lent& was = lent[at];
      const View* view = &opened.add_like(tensors[at], was.tensor, pass.graph().name);
      // A hook may have given back other strides than it was given.
      if (was.passed.contiguous && !view->contiguous) {
        view = &held[was.argument].emplace(Tensor::copy_of(*device, *view)).view();
      }
      if (was.passed.rank != view->rank) {
        view = &opened.views.emplace_back(tape::reshaped(*view, was.passed.extents()));
      }
      arguments[was.argument] = view;
    }
    std::vector<const View*> seed_views;
    seed_views.reserve(seeds.size());
    for (std::size_t at = 0; at < seeds.size(); ++at) {
      seed_views.push_back(seeds[at].is_none()
                               ? nullptr
                               : &opened.add_like(seeds[at], outputs[at], pass.graph().name));
    }

    const tape::Gradients found = pass.run(arguments, seed_views);
    nb::list gradients;
    for (std::size_t at = 0; at < found.size(); ++at) {
      const std::optional<Tensor>& gradient = found[at];
      gradients.append(gradient ? wrap(tape::reshaped(*gradient, targets[at].extents()))
                                : nb::none());
    }
    return gradients;
  }

  tape::BackwardPass pass;
  runtime::Device* device;
  tape::SavedArguments saved;
  std::vector<Lent> lent;
  // For their shapes and dtypes alone.
  std::vector<View> outputs;
  std::vector<View> targets;

 private:
  struct Opened {
    const View& add_like(nb::handle tensor, const View& model, const std::string& name) {
      Array array;
      ensure(array.open(tensor), "PyTorch gave a backward pass something other than a tensor");
      pins.push_back(array.pin());
      const View& view = views.emplace_back(array.view());
      if (view.dtype != model.dtype || !std::ranges::equal(view.extents(), model.extents())) {
        tape::refuse(concat("a tensor that the gradient of '", name,
                            "' needs has been given another shape or dtype since the forward pass"),
                     "Change it after backward().");
      }
      return view;
    }

    std::deque<View> views;
    Pins pins;
  };
};

CallRecorder::CallRecorder(const tape::Call& call, std::vector<const Input*> inputs)
    : call_(call), inputs_(std::move(inputs)) {
  std::vector<bool> wanted;
  wanted.reserve(inputs_.size());
  for (const Input* input : inputs_) wanted.push_back(is_wanted(input));
  tape::BackwardPass pass(call, std::move(wanted));
  if (pass.outputs().empty()) return;
  pullback_ = std::make_shared<Pullback>(std::move(pass), call.device);
  for (int at = 0; at < std::ssize(inputs_); ++at) {
    const Array& array = inputs_[at]->array;
    if (tape::is_tracked(array.tensor())) {
      tape::refuse(concat('\'', call.program.graph().name, "' has both a Tensor and a PyTorch ",
                          "tensor that require gradients, and no backward pass would reach both"),
                   "detach() the one whose gradient you do not need.");
    }
    if (array.is_torch() && array.device() != nullptr) {
      tape::refuse("only PyTorch's tensors in the host's memory can get a gradient from Lanewise",
                   "Make the call under torch.no_grad(), or within a torch.autograd.Function.");
    }
    if (call.program.writes(at)) check_write(at);
  }
}

void CallRecorder::check_write(int argument) const {
  if (!pullback_->pass.has_output(argument)) return;
  const Input& input = *inputs_[argument];
  if (!input.array.is_torch()) {
    tape::refuse(concat(call_.describe_write(argument), " with values that require a gradient ",
                        "from PyTorch, but it is no PyTorch tensor, and so cannot carry one"),
                 "Pass a tensor from torch.empty, or make the call under torch.no_grad().");
  }
  if (is_leaf_or_view_of_one(input.object).is(Py_True)) {
    tape::refuse(concat(call_.describe_write(argument),
                        " in place, but it is a leaf that requires a gradient, or a view of one"),
                 "Update parameters under torch.no_grad().");
  }
}

void CallRecorder::save() {
  sync(call_.device.queue());
  pullback_->saved.resize(inputs_.size());
  for (int at = 0; at < std::ssize(inputs_); ++at) {
    if (!pullback_->pass.reads(at)) continue;
    const Input& input = *inputs_[at];
    const View& view = *call_.arguments[at].view;
    if (input.array.is_torch() && !call_.writes_within(view.first_byte, view.end_byte)) {
      pullback_->lent.push_back({at, arranged_view(input), view});
      saved_.append(as_arranged(input));
    } else {
      pullback_->saved[at] = tape::save_argument(call_, at, input.array.tensor());
    }
  }
}

void CallRecorder::finish(const Inputs& results) {
  nb::list outputs;
  nb::list written;
  for (const int number : pullback_->pass.outputs()) {
    const array::Buffer& buffer = call_.program.graph().buffers[number];
    const bool is_result = buffer.role == array::Buffer::Role::Result;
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
  join_graph(nb::cast(pullback_), saved_, targets, outputs, written);
}

}  // namespace lanewise::bindings::torch

namespace lanewise::bindings {

void bind_torch_call(nb::module_& module) {
  nb::class_<torch::Pullback>(module, "TorchPullback").def("run", &torch::Pullback::run);
}

}  // namespace lanewise::bindings
