// Finds the elements of a Tensor, a NumPy array, a PyTorch tensor or a DLPack object, without a
// copy.
#pragma once

#include "bindings/pins.h"
#include "runtime/foreign_view.h"
#include "runtime/remote.h"

namespace lanewise::bindings {

using runtime::UnsuitableArray;

/// Gives a new `lanewise.Tensor`.
nb::object wrap(runtime::Tensor tensor);
nb::object to_tuple(runtime::Extents numbers);

inline const Loan* loan_of(const runtime::Tensor& tensor) {
  return static_cast<const Loan*>(tensor.loan());
}

/// Whether it shares the memory of a Parameter that requires a gradient. It may be null.
bool shares_trained_parameter(const runtime::Tensor* tensor);

/// Throws a Launch error for a Tensor whose memory PyTorch has stopped using.
void check_loan(const runtime::Tensor& tensor);

/// An array argument. Any Python code may move the memory of another library's, so a launch ends
/// its preparations with `check_place`, or if it `needs_pins`, with `pin`.
class Array {
 public:
  /// Gives false if the object is no array at all. Throws `UnsuitableArray`. An object whose
  /// class has the attribute `_lanewise_tensor` stands for the Tensor that it holds there.
  bool open(nb::handle object);
  /// Gives false for anything that kernels cannot work on.
  bool try_open(nb::handle object);
  /// Throws a Launch error for that, which says what `subject` needs.
  const Array& require(nb::handle object, const char* subject,
                       const char* needed = "a NumPy array or an object with __dlpack__");
  /// Takes the array's bytes as elements of this type. Throws `UnsuitableArray`.
  void reinterpret(ir::Scalar dtype);

  bool is_open() const { return view_ != nullptr; }
  const runtime::View& view() const { return *view_; }
  /// Null for another library's array.
  const runtime::Tensor* tensor() const { return tensor_; }
  /// Null for another library's array in the host's memory.
  runtime::Device* device() const {
    if (tensor_ != nullptr) return &tensor_->device();
    const bool is_on_gpu = is_open() && runtime::is_remote(view_->address);
    return is_on_gpu ? &runtime::RemoteDevice::at(view_->address) : nullptr;
  }
  bool is_torch() const { return is_torch_; }
  bool is_numpy() const { return tensor_ == nullptr && !is_torch_ && !capsule_.is_valid(); }
  /// Null unless it is a Tensor that shares a PyTorch tensor's memory.
  const Loan* loan() const { return tensor_ != nullptr ? loan_of(*tensor_) : nullptr; }
  /// The PyTorch tensor that is to learn of a write to it, or null.
  nb::handle torch_tensor() const {
    if (is_torch_) return object_;
    return loan() != nullptr ? nb::handle(loan()->tensor) : nb::handle();
  }
  /// Whether its owner can free its memory while it lives.
  bool may_move() const { return is_torch_ || (is_open() && is_numpy()) || loan() != nullptr; }

  /// Whether its elements are still where `view()` says. It runs no Python code of the user's.
  bool is_in_place() const;
  // These throw a Launch error if they are not.
  void check_place() const;
  /// Keeps the memory alive after this and the object have gone, unless PyTorch resizes or moves
  /// it.
  std::shared_ptr<const void> owner() const;
  /// Keeps the memory alive whatever happens.
  Pin pin() const;
  /// Null unless its memory is PyTorch's. `opened` is what `open` was given.
  std::shared_ptr<const runtime::ForeignTensor> as_foreign(nb::handle opened,
                                                           bool is_written) const;

 private:
  nb::handle object_;
  nb::object capsule_;
  const runtime::Tensor* tensor_ = nullptr;
  const runtime::View* view_ = nullptr;
  bool is_torch_ = false;
  std::uint8_t torch_item_bytes_ = 0;  ///< Before `reinterpret`.
  runtime::View foreign_view_;
};

}  // namespace lanewise::bindings
