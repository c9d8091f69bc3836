#pragma once

#include <optional>

#include "runtime/tensor.h"
#include "support/scopes.h"

namespace lanewise::runtime {

/// Elements that a backward pass will read. They are copied if another library can write them, and
/// otherwise only at the moment when it first can. The device's queue must be idle.
class SavedTensor final : private ExposureListener, Immovable {
 public:
  explicit SavedTensor(const Tensor& tensor);
  /// A copy, made at once.
  SavedTensor(Device& device, const View& elements);
  ~SavedTensor();

  bool is_current() const { return stamp_.is_current(); }
  const Tensor& tensor() const { return copy_ ? *copy_ : original_; }
  void keep_copy();

 private:
  void before_exposure() override { keep_copy(); }

  Tensor original_;
  std::optional<Tensor> copy_;
  Stamp stamp_;
};

}  // namespace lanewise::runtime
