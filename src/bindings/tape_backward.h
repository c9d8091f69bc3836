// The backward pass: from one tensor's gradient, through the steps behind it, to the leaves.
#pragma once

#include <span>

#include "bindings/tape.h"

namespace lanewise::bindings::tape {

/// A tracked tensor, and its gradient: an untracked, contiguous tensor like it.
struct Seed {
  Edge tensor;
  runtime::Tensor gradient;
};

/// Adds to the gradient of every leaf that the seeds depend on. If it raises, none has changed.
void backward(std::span<const Seed> seeds, bool retains);

struct Derivative {
  Gradients gradients;  ///< One for each leaf asked for, with its shape and strides.
  /// Whether the seeds also depend on a tensor that requires a gradient and was not asked for.
  bool has_other_sources = false;
};

/// It touches no leaf's gradient, and no step that is older than all of `leaves`.
Derivative derive(std::span<const Seed> seeds, std::span<Leaf* const> leaves, bool retains);

}  // namespace lanewise::bindings::tape
