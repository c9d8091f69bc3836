#include "autograd/tape.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "runtime/recording.h"
#include "support/text.h"

namespace lanewise::autograd {
namespace {

using runtime::Tensor;

thread_local bool is_recording_gradients = true;
std::uint64_t step_count = 0;
std::size_t live_steps = 0;
std::size_t live_arguments = 0;

struct History {
  std::shared_ptr<Step> step;
  std::size_t output;
  /// A leaf may change between passes, and an opaque tensor can get no worse: neither has one.
  runtime::Stamp stamp;
};

const History& history_of(const Tensor& tensor) {
  return *static_cast<const History*>(tensor.base().history.get());
}

class Opaque final : public Step {
 public:
  Opaque(std::string cause, std::string mend) : cause_(std::move(cause)), mend_(std::move(mend)) {}

  void check() const override { refuse(cause_, mend_); }
  Gradients pull_back(Gradients /*seeds*/) override { refuse(cause_, mend_); }

 private:
  std::string cause_;
  std::string mend_;
};

class CustomStep final : public Step {
 public:
  CustomStep(std::string name, Rule rule, std::vector<Saved> saved)
      : name_(std::move(name)), rule_(std::move(rule)), saved_(std::move(saved)) {
    has_constants = !saved_.empty();
  }

  void check() const override {
    for (const auto& [tensor, description] : saved_) check_saved(*tensor, name_, description);
  }

  Gradients pull_back(Gradients seeds) override {
    Gradients tensors;
    for (const Saved& saved : saved_) tensors.emplace_back(saved.tensor->tensor());
    const Rule rule = rule_;  // It may release this step.
    return rule(seeds, tensors);
  }

  void release() override {
    saved_.clear();
    const Rule dropped = std::exchange(rule_, {});
  }

 private:
  std::string name_;
  Rule rule_;
  std::vector<Saved> saved_;
};

std::int64_t length_of(const runtime::ViewBase& base, ir::Scalar dtype) {
  return static_cast<std::int64_t>(base.end_byte - base.first_byte) / ir::byte_size(dtype);
}

Edge edge_at(const Tensor& tensor, const Place& place) {
  const History& history = history_of(tensor);
  history.stamp.look_for_writes();
  if (history.stamp.is_current()) return {history.step, history.output, place};
  const auto opaque = std::make_shared<Opaque>(
      "a tensor that requires a gradient was changed in place by something that is not recorded: "
      "a kernel, another library, an operation under no_grad, or one on a detached tensor",
      "Write to another tensor, or pair the kernel with a backward one by lw.custom_gradient.");
  opaque->order = history.step->order;
  return {opaque, 0, place};
}

}  // namespace

Place::Place(const runtime::ViewBase& base, const runtime::View& elements)
    : view(elements), length(length_of(base, elements.dtype)) {
  if (view.size == 0) return;
  const auto address = reinterpret_cast<std::uintptr_t>(view.address);
  byte_offset = static_cast<std::ptrdiff_t>(address - base.first_byte);
}

Place::Place(ir::Scalar dtype, std::int64_t elements)
    : view{.dtype = dtype, .rank = 1, .shape = {elements}, .strides = {1}}, length(elements) {
  view.measure();
}

Tensor Place::within(const Tensor& gradient) const {
  runtime::View moved = view;
  moved.address = gradient.view().address + byte_offset;
  moved.read_only = false;
  return gradient.with(moved);
}

Step::Step() : order(++step_count) {
  ++live_steps;
}

// A chain of steps may be far longer than the stack is deep, so each drops the next in a loop.
Step::~Step() {
  --live_steps;
  std::vector<Edge> pending = std::move(inputs);
  while (!pending.empty()) {
    const std::shared_ptr<Step> step = std::move(pending.back().step);
    pending.pop_back();
    if (step.use_count() != 1) continue;
    std::ranges::move(step->inputs, std::back_inserter(pending));
    step->inputs.clear();
  }
}

Gradients Step::pull_back_on_tape(Gradients seeds) {
  const RecordingScope paused(false);
  Gradients parts = detached(pull_back(detached(std::move(seeds))));
  for (const std::optional<Tensor>& part : parts) {
    if (!part) continue;
    make_opaque(*part,
                "a custom gradient, or that of a move to another device, cannot be differentiated "
                "again",
                "Write that part with array operations.");
  }
  return parts;
}

Leaf::Leaf(const Place& own, bool is_argument) : place(own), is_argument_(is_argument) {
  if (is_argument_) ++live_arguments;
}

Leaf::~Leaf() {
  if (is_argument_) --live_arguments;
}

Gradients Leaf::pull_back(Gradients seeds) {
  return {arithmetic.copy(place.within(seeds[0].value()))};
}

bool Leaf::has_arguments() {
  return live_arguments != 0;
}

bool is_enabled() {
  return is_recording_gradients;
}

void set_enabled(bool enabled) {
  is_recording_gradients = enabled;
}

bool is_in_use() {
  return live_steps != 0 || runtime::is_watching();
}

std::uint64_t latest_order() {
  return step_count;
}

const std::shared_ptr<Step>& maker_of(const Tensor& tensor) {
  return history_of(tensor).step;
}

Leaf* leaf_of(const Tensor& tensor) {
  return is_tracked(&tensor) ? dynamic_cast<Leaf*>(history_of(tensor).step.get()) : nullptr;
}

Leaf* own_leaf(const Tensor& tensor) {
  Leaf* leaf = leaf_of(tensor);
  return leaf != nullptr && has_same_elements(leaf->place.view, tensor.view()) ? leaf : nullptr;
}

std::optional<runtime::Tensor> gradient_of(const runtime::Tensor& tensor) {
  const Leaf* leaf = own_leaf(tensor);
  return leaf != nullptr ? detached({leaf->gradient})[0] : std::nullopt;
}

void set_gradient(const runtime::Tensor& tensor, const std::optional<runtime::Tensor>& gradient) {
  if (Leaf* leaf = own_leaf(tensor)) leaf->gradient = detached({gradient})[0];
}

Gradients detached(Gradients tensors) {
  for (std::optional<runtime::Tensor>& tensor : tensors) {
    if (tensor) tensor->detach();
  }
  return tensors;
}

void make_leaf(Tensor& tensor, bool is_leaf, bool is_argument) {
  if (is_leaf && may_repeat_elements(tensor.view())) {
    refuse("a view whose elements share memory cannot require a gradient",
           "Make a copy of it with lw.tensor.");
  }
  tensor.detach();
  if (!is_leaf) return;
  const Place place(tensor.base(), tensor.view());
  set_history(tensor, std::make_shared<Leaf>(place, is_argument), 0);
}

void link_leaf(const Tensor& leaf, const Tensor& source) {
  maker_of(leaf)->inputs.push_back(edge_to(source, source.view()));
}

Edge edge_to(const Tensor& tensor, const runtime::View& view) {
  return edge_at(tensor, {tensor.base(), view});
}

Edge edge_to_base(const Tensor& tensor) {
  const ir::Scalar dtype = tensor.view().dtype;
  return edge_at(tensor, {dtype, length_of(tensor.base(), dtype)});
}

void set_history(const Tensor& tensor, std::shared_ptr<Step> step, std::size_t output) {
  runtime::ViewBase& base = tensor.base();
  const bool is_leaf = dynamic_cast<Leaf*>(step.get()) != nullptr;
  const runtime::Stamp stamp =
      is_leaf ? runtime::Stamp() : runtime::Stamp::of_result(*base.allocation);
  base.history = std::make_shared<History>(History{std::move(step), output, stamp});
}

void make_opaque(const Tensor& tensor, std::string cause, std::string mend) {
  const auto step = std::make_shared<Opaque>(std::move(cause), std::move(mend));
  tensor.base().history = std::make_shared<History>(History{step, 0, {}});
}

void refuse(const std::string& cause, const std::string& mend) {
  throw GradientError(cause, mend);
}

void check_saved(const runtime::SavedTensor& saved, const std::string& operation,
                 const std::string& parameter) {
  if (saved.is_current()) return;
  const std::string shape = runtime::describe_shape(saved.tensor().view().extents());
  refuse(concat("the gradient of '", operation, "' needs ", parameter, ", of shape ", shape,
                ", but its memory has been changed in place since the forward pass"),
         "Change it after backward(), or give the operation a copy: +x.");
}

void attach(std::string name, Rule rule, const std::vector<Tensor>& inputs,
            const std::vector<Tensor>& results, std::vector<Saved> saved) {
  runtime::refuse_while_recording("an operation on a tensor that requires a gradient");
  const auto step =
      std::make_shared<CustomStep>(std::move(name), std::move(rule), std::move(saved));
  for (const Tensor& input : inputs) step->inputs.push_back(edge_to(input, input.view()));
  step->output_count = results.size();
  for (std::size_t at = 0; at < results.size(); ++at) set_history(results[at], step, at);
}

runtime::View reshaped(runtime::View view, runtime::Extents shape) {
  view.rank = static_cast<int>(shape.size());
  std::ranges::copy(shape, view.shape.begin());
  view.lay_out_rows();
  view.measure();
  return view;
}

Tensor reshaped(const Tensor& tensor, runtime::Extents shape) {
  return tensor.with(reshaped(tensor.view(), shape));
}

}  // namespace lanewise::autograd
