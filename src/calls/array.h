// An array argument, whichever library it belongs to. The embedder finds its elements.
#pragma once

#include "runtime/command.h"
#include "runtime/foreign_view.h"
#include "runtime/remote.h"

namespace lanewise::calls {

enum class Library : std::uint8_t {
  Lanewise,
  Alias,  ///< An object that stands for a Tensor, and may later stand for another.
  Numpy,
  Torch,
  Other,
};

/// Any of the embedder's code may move the memory of another library's array, so a launch ends its
/// preparations with `check_place`, or if it `needs_pins`, with `pin`.
class Array {
 public:
  const runtime::View& view() const { return *view_; }
  Library library() const { return library_; }
  /// Null for another library's array.
  const runtime::Tensor* tensor() const { return tensor_; }
  /// Null for another library's array in the host's memory.
  runtime::Device* device() const {
    if (tensor_ != nullptr) return &tensor_->device();
    if (!runtime::is_remote(view_->address)) return nullptr;
    return &runtime::RemoteDevice::at(view_->address);
  }
  bool is_torch() const { return library_ == Library::Torch; }
  /// Whether it is a Tensor that shares a PyTorch tensor's memory.
  bool is_loan() const { return tensor_ != nullptr && tensor_->loan() != nullptr; }
  bool has_torch_memory() const { return is_torch() || is_loan(); }
  /// Whether its owner can free its memory while it lives.
  bool may_move() const { return library_ == Library::Numpy || has_torch_memory(); }

  /// Takes the array's bytes as elements of this type. Throws `UnsuitableArray`.
  void reinterpret(ir::Scalar dtype);

  // These throw a Launch error unless it `is_in_place`.
  void check_place() const;
  /// Keeps the memory alive after the array has gone, unless PyTorch resizes or moves it.
  runtime::Pin owner() const;
  /// Keeps the memory alive whatever happens.
  runtime::Pin pin() const;

  /// Whether its elements are still where `view()` says. It runs no code of the user's.
  virtual bool is_in_place() const = 0;

  // The rest are only for one that `has_torch_memory`.

  /// Whether it requires a gradient from PyTorch, or shares a Parameter that does.
  virtual bool requires_gradient() const = 0;
  /// Whether this thread is outside both PyTorch's `no_grad` and ours.
  virtual bool records_gradients() const = 0;
  /// Whether it is a leaf of PyTorch's graph, or a view of one.
  virtual bool is_leaf() const = 0;
  virtual void note_write() const = 0;
  virtual std::shared_ptr<const runtime::ForeignTensor> as_foreign(bool is_written) const = 0;

 protected:
  ~Array() = default;
  /// For another library's array: `pin`, or else `owner`, without the check.
  virtual runtime::Pin hold(bool is_pinned) const = 0;

  const runtime::Tensor* tensor_ = nullptr;
  const runtime::View* view_ = nullptr;
  Library library_ = Library::Other;
  runtime::View foreign_view_;
};

/// Adds the array to what a command keeps alive and follows.
void add_operand(runtime::Command& command, const Array& array, bool is_written);

/// A call that failed so may succeed on aligned copies of its arrays.
class MisalignedArgument : public Error {
 public:
  explicit MisalignedArgument(const std::string& cause) : Error(ErrorKind::Launch, cause) {}
};

[[noreturn]] void refuse_argument(const std::string& parameter,
                                  const runtime::UnsuitableArray& why);

}  // namespace lanewise::calls
