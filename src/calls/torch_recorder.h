// Puts one call of an array function into PyTorch's graph.
#pragma once

#include "autograd/pullback.h"
#include "calls/signature.h"

namespace lanewise::calls {

/// PyTorch is to be given each tensor with its axes as they are arranged, so that it puts them
/// back.
struct TorchNode {
  autograd::Pullback pullback;
  std::vector<const Input*> saved;
  std::vector<const Input*> targets;
  std::vector<const Input*> outputs;
  std::vector<std::size_t> written;  ///< The positions of the outputs that are arguments.
};

class TorchRecorder {
 public:
  /// `inputs` has an entry for each argument. Some are PyTorch tensors that require a gradient. It
  /// raises for a call that cannot be differentiated.
  TorchRecorder(const autograd::Call& call, std::span<Input* const> inputs);

  /// Whether anything that the call returns or writes depends on them. If not, nothing else here
  /// is to be called, and if so, the call's results must be PyTorch tensors.
  bool has_gradient() const { return node_ != nullptr; }
  /// Just before the call runs.
  void save();
  /// Once it has run.
  TorchNode& finish(std::span<Input* const> results);

 private:
  void check_write(int argument) const;

  autograd::Call call_;
  std::span<Input* const> inputs_;
  std::unique_ptr<TorchNode> node_;
};

}  // namespace lanewise::calls
