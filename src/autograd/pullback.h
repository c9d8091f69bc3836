// The backward pass of one call of an array function, as a node in another library's graph.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "autograd/call_recorder.h"

namespace lanewise::autograd {

struct Pullback {
  /// An argument that the library keeps, and so checks for writes, as it does for its own
  /// operations.
  struct Lent {
    int argument;
    runtime::View tensor;
    runtime::View passed;  ///< The same, but perhaps with one axis.
  };

  Pullback(BackwardPass backward, runtime::Device& home)
      : pass(std::move(backward)), device(&home) {}
  Pullback(Pullback&&) = default;

  /// `tensors` are those that were lent, and `seeds` are contiguous or absent, one for each output.
  /// Gives a gradient or none for each target.
  Gradients run(std::span<const std::optional<runtime::View>> tensors,
                std::span<const std::optional<runtime::View>> seeds) const;

  BackwardPass pass;
  runtime::Device* device;
  SavedArguments saved;
  std::vector<Lent> lent;
  // For their shapes and dtypes alone.
  std::vector<runtime::View> outputs;
  std::vector<runtime::View> targets;
};

}  // namespace lanewise::autograd
