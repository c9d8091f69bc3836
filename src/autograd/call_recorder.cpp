#include "autograd/call_recorder.h"

#include <algorithm>
#include <utility>

#include "runtime/running.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::autograd {

using runtime::Tensor;

/// Its outputs and inputs are the outputs and targets of its pass.
class CallStep final : public Step {
 public:
  explicit CallStep(BackwardPass backward) : pass(std::move(backward)) {
    output_count = pass.outputs().size();
  }

  void check() const override { check_saved(saved, pass.graph()); }

  Gradients pull_back(Gradients seeds) override {
    const Gradients held = hold(saved);
    return pass.run(views_of(held), views_of(seeds));
  }

  Gradients pull_back_on_tape(Gradients seeds) override {
    const Gradients held = hold(saved);
    return pass.run(views_of(held), views_of(seeds), [&](const Call& call, auto results) {
      record_pass(call, held, seeds, results);
    });
  }

  bool only_reads_seeds() const override { return true; }
  void release() override { saved.clear(); }

  BackwardPass pass;
  SavedArguments saved;

 private:
  /// The pass's arguments are this step's, with the histories that they had then, and its seeds.
  void record_pass(const Call& call, Gradients tensors, const Gradients& seeds,
                   std::span<const Tensor> results) const {
    std::vector<std::optional<Edge>> edges(tensors.size());
    for (std::size_t at = 0; at < inputs.size(); ++at) edges[pass.targets()[at]] = inputs[at];
    for (const std::optional<Tensor>& seed : seeds) {
      if (!seed) continue;
      std::optional<Edge>& edge = edges.emplace_back();
      if (is_tracked(&*seed)) edge = edge_to(*seed, *call.arguments[tensors.size()].view);
      tensors.push_back(seed);
    }
    BackwardPass next(call, mapped(edges, [](const auto& edge) { return edge.has_value(); }));
    if (next.outputs().empty()) return;
    const auto step = std::make_shared<CallStep>(std::move(next));
    step->has_constants = has_constants;
    step->saved.resize(tensors.size());
    runtime::synchronize(call.device.queue());
    for (int at = 0; at < std::ssize(tensors); ++at) {
      if (step->pass.reads(at)) step->saved[at] = save_argument(call, at, &tensors[at].value());
    }
    for (const int at : step->pass.targets()) step->inputs.push_back(edges[at].value());
    for (std::size_t output = 0; output < step->output_count; ++output) {
      const graph::Buffer& buffer = call.program.graph().buffers[step->pass.outputs()[output]];
      set_history(results[buffer.position], step, output);
    }
  }
};

namespace {

/// A base after part of it was written. Its inputs are that part, and the base as it was.
class Splice final : public Step {
 public:
  explicit Splice(const Place& part) : part_(part) {}

  Gradients pull_back(Gradients seeds) override {
    const Tensor& whole = seeds[0].value();
    const Tensor part = part_.within(whole);
    Gradients gradients{arithmetic.copy(part)};
    if (inputs.size() == 1) return gradients;
    arithmetic.clear(part);
    gradients.emplace_back(whole);
    return gradients;
  }

  Gradients pull_back_on_tape(Gradients seeds) override { return pull_back(std::move(seeds)); }

 private:
  Place part_;
};

}  // namespace

Gradients hold(const SavedArguments& saved) {
  Gradients held(saved.size());
  for (std::size_t at = 0; at < saved.size(); ++at) {
    if (saved[at]) held[at] = saved[at]->tensor();
  }
  return held;
}

std::vector<const runtime::View*> views_of(const Gradients& tensors) {
  return mapped(tensors, [](const auto& tensor) { return tensor ? &tensor->view() : nullptr; });
}

std::unique_ptr<runtime::SavedTensor> save_argument(const Call& call, int argument,
                                                    const Tensor* tensor) {
  const runtime::View& view = *call.arguments[argument].view;
  if (tensor != nullptr) {
    const runtime::Allocation& allocation = *tensor->base().allocation;
    if (!call.writes_within(allocation.first_byte, allocation.end_byte)) {
      return std::make_unique<runtime::SavedTensor>(tensor->with(view));
    }
  }
  return std::make_unique<runtime::SavedTensor>(call.device, view);
}

void check_saved(const SavedArguments& saved, const graph::Graph& graph) {
  for (std::size_t at = 0; at < saved.size(); ++at) {
    if (!saved[at] || saved[at]->is_current()) continue;
    check_saved(*saved[at], graph.name, concat("its input '", graph.arguments[at].name, '\''));
  }
}

CallRecorder::CallRecorder(const Call& call, std::span<const Tensor* const> tensors,
                           bool has_constants)
    : call_(call), tensors_(tensors) {
  BackwardPass pass(call, mapped(tensors, is_tracked));
  if (pass.outputs().empty()) return;
  step_ = std::make_shared<CallStep>(std::move(pass));
  step_->has_constants = has_constants;
  check_writes();

  runtime::synchronize(call.device.queue());
  step_->saved.resize(call.arguments.size());
  for (int at = 0; at < std::ssize(call.arguments); ++at) {
    if (step_->pass.reads(at)) step_->saved[at] = save_argument(call, at, tensors[at]);
    if (is_tracked(tensors[at]) && call.program.writes(at)) {
      earlier_.emplace_back(&tensors[at]->base(), edge_to_base(*tensors[at]));
    }
  }
  for (const int at : step_->pass.targets()) {
    step_->inputs.push_back(edge_to(*tensors[at], *call.arguments[at].view));
  }
}

void CallRecorder::check_writes() const {
  for (int at = 0; at < std::ssize(call_.arguments); ++at) {
    if (!call_.program.writes(at)) continue;
    const Tensor* tensor = tensors_[at];
    if (tensor != nullptr && leaf_of(*tensor) != nullptr) {
      refuse(concat(call_.describe_write(at),
                    " in place, but it is a leaf that requires a gradient, or a view of one"),
             "Update parameters under lw.no_grad().");
    }
    if (step_->pass.has_output(at) &&
        (tensor == nullptr || tensor->base().allocation->is_borrowed)) {
      refuse(concat(call_.describe_write(at), " with values that require a gradient, but its ",
                    "memory is another library's, which cannot carry one"),
             "Pass a Tensor from lw.empty, or make the call under lw.no_grad().");
    }
  }
}

void CallRecorder::finish(std::span<const Tensor* const> results) {
  if (!step_) return;
  const std::vector<int>& outputs = step_->pass.outputs();
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    const graph::Buffer& buffer = call_.program.graph().buffers[outputs[output]];
    if (buffer.role == graph::Buffer::Role::Result) {
      set_history(*results[buffer.position], step_, output);
    } else {
      record_write(buffer.position, output);
    }
  }
}

void CallRecorder::record_write(int argument, std::size_t output) {
  const Tensor& tensor = *tensors_[argument];
  const Place part(tensor.base(), *call_.arguments[argument].view);
  if (part.is_whole()) return set_history(tensor, step_, output);

  const auto splice = std::make_shared<Splice>(part);
  splice->inputs.push_back({step_, output, {part.view.dtype, part.view.size}});
  // Two arguments may be parts of one base, so the second builds on the first.
  const Edge now{splice, 0, {part.view.dtype, part.length}};
  const auto earlier = std::ranges::find_if(
      earlier_, [&](const auto& known) { return known.first == &tensor.base(); });
  if (earlier != earlier_.end()) {
    splice->inputs.push_back(std::exchange(earlier->second, now));
  } else {
    earlier_.emplace_back(&tensor.base(), now);
  }
  set_history(tensor, splice, 0);
}

}  // namespace lanewise::autograd
