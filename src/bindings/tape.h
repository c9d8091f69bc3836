// The tape: how each tensor that requires a gradient came to be. Use all of it with the GIL.
//
// A history belongs to a lineage, which is a tensor with all its views, and a lineage's gradient is
// one flat tensor laid out as its memory is. So views record nothing, and what is assigned through
// one is seen through the others. There is no list of steps: a tensor holds the step that made it,
// and that step holds those before it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bindings/python.h"
#include "runtime/watch.h"

namespace lanewise::bindings::tape {

/// Contiguous tensors that nothing else holds, or nothing for a gradient that is absent.
using Gradients = std::vector<std::optional<runtime::Tensor>>;

/// Where a view's elements lie within its lineage.
struct Place {
  Place(const runtime::Lineage& lineage, const runtime::View& elements);
  /// All of a lineage of that many elements.
  Place(ir::Scalar dtype, std::int64_t elements);

  bool is_whole() const { return view.contiguous && view.size == length; }
  /// The same view of the lineage's gradient.
  runtime::Tensor within(const runtime::Tensor& gradient) const;

  runtime::View view;
  std::ptrdiff_t byte_offset = 0;
  std::int64_t length;  ///< Of the lineage.
};

/// What a step has besides tracked tensors and the program's literals.
enum class Constants : std::uint8_t {
  None,
  Unknown,  ///< Floats that may come from anywhere.
  Escaped,  ///< The value of a tracked tensor.
};

class Step;

/// From a step to what made one of its inputs.
struct Edge {
  std::shared_ptr<Step> step;
  std::size_t output;
  Place place;
};

class Step {
 public:
  Step();
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  virtual ~Step();

  /// Raises if the step cannot give right gradients.
  virtual void check() const {}
  /// From the flat gradients of its outputs, of which one at least is there, to those of its
  /// inputs.
  virtual Gradients pull_back(Gradients seeds) = 0;
  /// If so, `pull_back` neither changes its seeds nor hands them on, and they may be borrowed.
  virtual bool only_reads_seeds() const { return false; }
  /// Drops what it has saved.
  virtual void release() {}

  std::vector<Edge> inputs;
  std::size_t output_count = 1;
  std::uint64_t order;  ///< Greater than that of every step before it.
  bool is_freed = false;
  // For `tape_escape`.
  Constants constants = Constants::None;
  std::uint64_t escape_mark = 0;
};

/// Where gradients end up.
class Leaf final : public Step {
 public:
  Leaf(const Place& own, bool is_argument);
  Leaf(const Leaf&) = delete;
  Leaf& operator=(const Leaf&) = delete;
  ~Leaf() override;

  /// Whether it stands for an argument of a function that is being differentiated as a whole.
  bool is_argument() const { return is_argument_; }
  static bool has_arguments();
  Gradients pull_back(Gradients /*seeds*/) override { return {}; }

  Place place;
  std::optional<runtime::Tensor> gradient;

 private:
  bool is_argument_;
};

/// Whether this thread records, which is so outside `no_grad`.
bool is_enabled();
void set_enabled(bool enabled);
/// False only if no tensor requires a gradient and none is saved.
bool is_in_use();
/// That of the step that was made last.
std::uint64_t latest_order();

inline bool is_tracked(const runtime::Tensor* tensor) {
  return tensor != nullptr && tensor->lineage().history != nullptr;
}

/// Null unless the tensor is a leaf or a view of one.
Leaf* leaf_of(const runtime::Tensor& tensor);
/// The tensor must be tracked.
const std::shared_ptr<Step>& maker_of(const runtime::Tensor& tensor);
/// The tensor must be tracked, and `view` must be one of its lineage's.
Edge edge_to(const runtime::Tensor& tensor, const runtime::View& view);
Edge edge_to_lineage(const runtime::Tensor& tensor);

/// Says that the tensor's whole lineage, as it is now, is that output of the step.
void set_history(const runtime::Tensor& tensor, std::shared_ptr<Step> step, std::size_t output);
/// Makes any backward pass that reaches the tensor's lineage raise.
void make_opaque(const runtime::Tensor& tensor, std::string cause, std::string mend);

/// Raises a `lanewise.GradientError` at the user's line.
[[noreturn]] void refuse(const std::string& cause, const std::string& mend = {});
/// Raises unless what `operation` saved of its `parameter` is unchanged.
void check_saved(const runtime::SavedTensor& saved, const std::string& operation,
                 const std::string& parameter);

/// Contiguous elements under another shape of the same size.
runtime::View reshaped(runtime::View view, runtime::Extents shape);
runtime::Tensor reshaped(const runtime::Tensor& tensor, runtime::Extents shape);

}  // namespace lanewise::bindings::tape
