// Puts one call of an array function into PyTorch's graph.
#pragma once

#include "autograd/pullback.h"
#include "bindings/call_signature.h"

namespace lanewise::bindings::torch {

/// `seeds` has a contiguous tensor or None for each output. Gives a Tensor or None for each target.
nb::list pull_back(const autograd::Pullback& pullback, const nb::tuple& saved,
                   const nb::list& seeds);

class CallRecorder {
 public:
  /// `inputs` has an entry for each argument. Some are PyTorch tensors that require a gradient. It
  /// raises for a call that cannot be differentiated.
  CallRecorder(const autograd::Call& call, std::vector<const Input*> inputs);

  /// Whether anything that the call returns or writes depends on them. If not, nothing else here
  /// is to be called, and if so, the call's results must be PyTorch tensors.
  bool has_gradient() const { return pullback_ != nullptr; }
  /// Just before the call runs.
  void save();
  /// Once it has run: gives its results, and the tensors that it wrote, their histories.
  void finish(const Inputs& results);

 private:
  void check_write(int argument) const;

  autograd::Call call_;
  std::vector<const Input*> inputs_;
  std::unique_ptr<autograd::Pullback> pullback_;
  nb::list saved_;
};

}  // namespace lanewise::bindings::torch
