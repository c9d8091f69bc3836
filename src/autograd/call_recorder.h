// Puts one call of an array function on the tape, be it `+` or a whole fused function.
#pragma once

#include "autograd/backward_pass.h"

namespace lanewise::autograd {

class CallStep;

/// One for each argument, and null unless the backward pass reads it.
using SavedArguments = std::vector<std::unique_ptr<runtime::SavedTensor>>;

/// `tensor` is null for another library's array. The device's queue must be idle.
std::unique_ptr<runtime::SavedTensor> save_argument(const Call& call, int argument,
                                                    const runtime::Tensor* tensor);
/// Raises unless all are unchanged.
void check_saved(const SavedArguments& saved, const graph::Graph& graph);
/// Another thread may release what was saved whenever a launch lets go of the lock.
Gradients hold(const SavedArguments& saved);

std::vector<const runtime::View*> views_of(const Gradients& tensors);

class CallRecorder {
 public:
  /// Saves what the backward pass will need. It raises for a call that cannot be differentiated.
  /// `tensors` has an entry for each argument, null for a scalar and for another library's array.
  CallRecorder(const Call& call, std::span<const runtime::Tensor* const> tensors,
               bool has_constants);

  /// Once the call has run: gives its results, and the tensors that it wrote, their histories.
  void finish(std::span<const runtime::Tensor* const> results);

 private:
  void check_writes() const;
  void record_write(int argument, std::size_t output);

  Call call_;
  std::span<const runtime::Tensor* const> tensors_;
  std::shared_ptr<CallStep> step_;
  /// For each tracked argument that is written, what its base was before.
  std::vector<std::pair<const runtime::ViewBase*, Edge>> earlier_;
};

}  // namespace lanewise::autograd
