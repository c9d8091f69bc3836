// Finds the elements of a Tensor, a NumPy array, a PyTorch tensor or a DLPack object, without a
// copy.
#pragma once

#include "calls/array.h"
#include "interpreter/pins.h"
#include "interpreter/torch.h"

namespace lanewise::interpreter {

using runtime::UnsuitableArray;

/// It borrows the object.
class PythonArray final : public calls::Array {
 public:
  PythonArray() = default;
  /// Throws a Launch error, which says what `subject` needs, unless kernels can work on the object.
  explicit PythonArray(nb::handle object, const char* subject = "a tensor",
                       const char* needed = "a NumPy array or an object with __dlpack__");

  /// Gives false if the object is no array at all. Throws `UnsuitableArray`. An object whose
  /// class has the attribute `_lanewise_tensor` stands for the Tensor that it holds there.
  bool open(nb::handle object);
  /// Gives false for anything that kernels cannot work on.
  bool try_open(nb::handle object);

  /// Makes it stand for all of the memory that it is a view of, of which PyTorch's autograd is told
  /// nothing. Gives the bytes before the view's first element. The storage of an array that is
  /// neither PyTorch's nor a Tensor reaches from its lowest element to its highest.
  std::int64_t widen_to_storage();

  bool is_in_place() const override;
  bool requires_gradient() const override {
    return !is_storage_ && torch::requires_gradient(trained());
  }
  bool records_gradients() const override { return torch::records_gradients(); }
  bool is_leaf() const override { return torch::is_of_leaf(object_).is(Py_True); }
  void note_write() const override {
    if (!is_storage_) torch::bump_version(versioned());
  }
  std::shared_ptr<const runtime::ForeignTensor> as_foreign(bool is_written) const override;

 private:
  bool open_tensor(nb::handle tensor, calls::Library library);
  Pin hold(bool is_pinned) const override;
  const Loan& loan() const { return *static_cast<const Loan*>(tensor_->loan()); }
  /// The PyTorch tensor that is to learn of a write, and the one that would get a gradient, if any.
  nb::handle versioned() const { return is_torch() ? object_ : nb::handle(loan().tensor); }
  nb::handle trained() const { return is_torch() ? object_ : nb::handle(loan().parameter); }

  nb::handle object_;
  nb::object held_;                    ///< A DLPack capsule, or the Tensor of an alias.
  std::uint8_t torch_item_bytes_ = 0;  ///< Before `reinterpret`.
  bool is_storage_ = false;
};

}  // namespace lanewise::interpreter
