// The backward pass: from one tensor's gradient, through the steps behind it, to the leaves.
#pragma once

#include <utility>

#include "autograd/tape.h"

namespace lanewise::autograd {

/// Each pair is a tracked tensor and its gradient: an untracked, contiguous tensor like it. Adds to
/// the gradient of every leaf that they depend on. If it throws, none has changed.
void backward(const std::vector<std::pair<runtime::Tensor, runtime::Tensor>>& seeds, bool retains);

/// The tape between a function's arguments and its results, as it is now. It holds neither.
class Derivation {
 public:
  Derivation(const std::vector<runtime::Tensor>& results,
             const std::vector<runtime::Tensor>& arguments);

  /// From a gradient or none for each result, to one for each argument, with its shape and strides,
  /// and whether those results have other sources. It touches no leaf's gradient, and no step that
  /// is older than all of the arguments. On the tape, the pass is recorded as any operations are,
  /// and frees nothing.
  std::pair<Gradients, bool> run(const Gradients& gradients, bool retains,
                                 bool is_on_tape = false) const;
  /// Whether the results depend on a leaf that is none of the arguments.
  bool has_other_sources() const;
  /// For each result, the positions of those that it is computed from.
  std::vector<std::vector<std::size_t>> find_links() const;

 private:
  std::vector<std::optional<Edge>> roots_;
  std::vector<Leaf*> leaves_;
  std::vector<std::shared_ptr<Step>> owners_;
};

}  // namespace lanewise::autograd
