// The tape: how each tensor that requires a gradient came to be. Its callers hold the embedder's
// lock.
//
// A history belongs to a base, which is a tensor with all its views, and a base's gradient is one
// flat tensor laid out as its memory is. So views record nothing, and what is assigned through one
// is seen through the others. There is no list of steps: a tensor holds the step that made it, and
// that step holds those before it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/saved_tensor.h"
#include "support/scopes.h"

namespace lanewise::autograd {

/// Contiguous tensors that nothing else holds, or nothing for a gradient that is absent.
using Gradients = std::vector<std::optional<runtime::Tensor>>;

/// A gradient that cannot be found, or would be wrong. `what()` is the cause alone.
struct GradientError : std::runtime_error {
  GradientError(const std::string& cause, std::string mend)
      : std::runtime_error(cause), mend(std::move(mend)) {}
  std::string mend;
};

/// The array operations between the steps of a backward pass, which the embedder supplies.
struct Arithmetic {
  using Tensor = runtime::Tensor;
  void (*add_in_place)(const Tensor& target, const Tensor& part);
  void (*clear)(const Tensor& target);
  Tensor (*copy)(const Tensor& source);
  Tensor (*sum)(const Tensor& source, int axis);
};
inline constinit Arithmetic arithmetic{};

/// Where a view's elements lie within its base.
struct Place {
  Place(const runtime::ViewBase& base, const runtime::View& elements);
  /// All of a base of that many elements.
  Place(ir::Scalar dtype, std::int64_t elements);

  bool is_whole() const { return view.contiguous && view.size == length; }
  /// The same view of the base's gradient.
  runtime::Tensor within(const runtime::Tensor& gradient) const;

  runtime::View view;
  std::ptrdiff_t byte_offset = 0;
  std::int64_t length;  ///< Of the base.
};

class Step;

/// From a step to what made one of its inputs.
struct Edge {
  std::shared_ptr<Step> step;
  std::size_t output;
  Place place;
};

class Step : Immovable {
 public:
  Step();
  virtual ~Step();

  /// Raises if the step cannot give right gradients.
  virtual void check() const {}
  /// From the flat gradients of its outputs, of which one at least is there, to those of its
  /// inputs.
  virtual Gradients pull_back(Gradients seeds) = 0;
  /// The same while the tape records, so that the gradients can be differentiated in turn. Unless a
  /// step knows how, they are opaque.
  virtual Gradients pull_back_on_tape(Gradients seeds);
  /// If so, `pull_back` neither changes its seeds nor hands them on, and they may be borrowed.
  virtual bool only_reads_seeds() const { return false; }
  /// Drops what it has saved.
  virtual void release() {}

  std::vector<Edge> inputs;
  std::size_t output_count = 1;
  std::uint64_t order;  ///< Greater than that of every step before it.
  bool is_freed = false;
  // For `escapes`.
  bool has_constants = false;  ///< Floats other than tracked tensors and the program's literals.
  std::uint64_t escape_mark = 0;
};

/// Where gradients end up. The argument of a derivative within another has an input, the tensor
/// that it was made of, to which the outer derivative goes on.
class Leaf final : public Step {
 public:
  Leaf(const Place& own, bool is_argument);
  ~Leaf() override;

  /// Whether it stands for an argument of a function that is being differentiated as a whole.
  bool is_argument() const { return is_argument_; }
  static bool has_arguments();
  Gradients pull_back(Gradients seeds) override;
  Gradients pull_back_on_tape(Gradients seeds) override { return pull_back(std::move(seeds)); }

  Place place;
  std::optional<runtime::Tensor> gradient;

 private:
  bool is_argument_;
};

/// Whether this thread records, which is so outside `no_grad`.
bool is_enabled();
void set_enabled(bool enabled);
/// Sets that until the end of a scope.
class RecordingScope : Immovable {
 public:
  explicit RecordingScope(bool enabled) : was_enabled_(is_enabled()) { set_enabled(enabled); }
  ~RecordingScope() { set_enabled(was_enabled_); }

 private:
  bool was_enabled_;
};
/// False only if no tensor requires a gradient and none is saved.
bool is_in_use();
/// That of the step that was made last.
std::uint64_t latest_order();

inline bool is_tracked(const runtime::Tensor* tensor) {
  return tensor != nullptr && tensor->base().history != nullptr;
}

/// Null unless the tensor is a leaf or a view of one.
Leaf* leaf_of(const runtime::Tensor& tensor);
/// Null also for a view that is not the leaf itself.
Leaf* own_leaf(const runtime::Tensor& tensor);
/// Either way, the tensor parts from the views that were made of it so far.
void make_leaf(runtime::Tensor& tensor, bool is_leaf, bool is_argument);
/// Makes a tracked tensor the input of a leaf that has the same elements.
void link_leaf(const runtime::Tensor& leaf, const runtime::Tensor& source);
/// Null unless it is a leaf that has one. Setting that of any other tensor does nothing.
std::optional<runtime::Tensor> gradient_of(const runtime::Tensor& tensor);
void set_gradient(const runtime::Tensor& tensor, const std::optional<runtime::Tensor>& gradient);
/// Each with a base of its own.
Gradients detached(Gradients tensors);
/// The tensor must be tracked.
const std::shared_ptr<Step>& maker_of(const runtime::Tensor& tensor);
/// The tensor must be tracked, and `view` must be one of its base's.
Edge edge_to(const runtime::Tensor& tensor, const runtime::View& view);
Edge edge_to_base(const runtime::Tensor& tensor);

/// Says that the tensor's whole base, as it is now, is that output of the step.
void set_history(const runtime::Tensor& tensor, std::shared_ptr<Step> step, std::size_t output);
/// Makes any backward pass that reaches the tensor's base raise.
void make_opaque(const runtime::Tensor& tensor, std::string cause, std::string mend);

/// Throws a `GradientError`.
[[noreturn]] void refuse(const std::string& cause, const std::string& mend = {});
/// Raises unless what `operation` saved of its `parameter` is unchanged.
void check_saved(const runtime::SavedTensor& saved, const std::string& operation,
                 const std::string& parameter);

/// What a custom rule will be given, and what errors call it.
struct Saved {
  std::shared_ptr<const runtime::SavedTensor> tensor;
  std::string description;
};
using Rule = std::function<Gradients(const Gradients& flat_seeds, const Gradients& saved)>;
/// Records a step with a rule of its own. `results` are contiguous and untracked, and have no other
/// views. `inputs` are tracked.
void attach(std::string name, Rule rule, const std::vector<runtime::Tensor>& inputs,
            const std::vector<runtime::Tensor>& results, std::vector<Saved> saved);

/// Contiguous elements under another shape of the same size.
runtime::View reshaped(runtime::View view, runtime::Extents shape);
runtime::Tensor reshaped(const runtime::Tensor& tensor, runtime::Extents shape);

}  // namespace lanewise::autograd
