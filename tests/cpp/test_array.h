// An array argument without Python.
#pragma once

#include "calls/array.h"

namespace lanewise::runtime::fixtures {

/// It borrows the tensor. As another library's array, it can be told that its memory has moved.
class TestArray final : public calls::Array {
 public:
  explicit TestArray(const Tensor& tensor, calls::Library library = calls::Library::Lanewise) {
    library_ = library;
    view_ = &tensor.view();
    if (library == calls::Library::Lanewise) tensor_ = &tensor;
  }

  bool is_in_place() const override { return !has_moved; }
  bool requires_gradient() const override { return false; }
  bool records_gradients() const override { return false; }
  bool is_leaf() const override { return false; }
  void note_write() const override { ++writes; }
  std::shared_ptr<const ForeignTensor> as_foreign(bool /*is_written*/) const override { return {}; }

  bool has_moved = false;
  mutable int writes = 0;

 private:
  Pin hold(bool /*is_pinned*/) const override { return {}; }
};

}  // namespace lanewise::runtime::fixtures
