// An array on a device, and the views that share its memory.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "runtime/allocation.h"
#include "runtime/device.h"
#include "runtime/view.h"

namespace lanewise::runtime {

/// The tensor of which others are views. All of them have one history on the tape.
struct ViewBase {
  std::shared_ptr<Allocation> allocation;
  std::uintptr_t first_byte;
  std::uintptr_t end_byte;
  std::shared_ptr<const void> history;  ///< Null unless they require a gradient.
};

/// Its members throw `std::invalid_argument` for a shape or an axis that does not fit. Those that
/// touch elements leave it to the caller to wait for the device's queue.
class Tensor {
 public:
  /// Throws `std::bad_alloc`, also for a size that no address can reach.
  static Tensor allocate(Device& device, ir::Scalar dtype, Extents shape, Contents contents);
  /// A contiguous copy on `device` of elements on any device.
  static Tensor copy_of(Device& device, const View& source);
  /// Another library's memory, which `owner` keeps alive. `loan` is the caller's own, and lives as
  /// long as the owner.
  static Tensor borrow(Device& device, const View& view, std::shared_ptr<const void> owner,
                       const void* loan = nullptr);

  Device& device() const { return *device_; }
  const View& view() const { return view_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  /// The view, for a host that may write through it.
  const View& exposed() const;
  /// The same, for the user and other libraries, who may write through it at any time.
  const View& handed_out() const;
  const void* loan() const { return loan_; }

  ViewBase& base() const { return *base_; }
  /// Begins a base of its own, with no history.
  void detach();
  Tensor detached() const;

  /// Any view of the base's memory.
  Tensor with(const View& view) const;
  Tensor as_read_only() const;
  bool is_same_view(const Tensor& other) const {
    return device_ == other.device_ && has_same_elements(view_, other.view_);
  }

  /// `length` elements of an axis, which the caller has checked to be within it.
  Tensor slice(int axis, std::int64_t start, std::int64_t length, std::int64_t step) const;
  /// Drops an axis whose extent is 1.
  Tensor squeeze(int axis) const;
  Tensor unsqueeze(int axis) const;
  Tensor permute(std::span<const int> axes) const;
  /// It is read-only, since it may hold an element many times.
  Tensor broadcast_to(Extents shape) const;
  /// One extent may be -1. Null if these strides cannot give that shape without a copy.
  std::optional<Tensor> reshape(Extents shape) const;

  /// Sets every element from a view of the same dtype on any device. It is broadcast, and may
  /// overlap.
  void assign(const View& source) const;

 private:
  Tensor(Device& device, const View& view, std::shared_ptr<const void> owner, DeviceMemory* buffer);

  Device* device_;
  View view_;
  std::shared_ptr<const void> owner_;
  DeviceMemory* buffer_;  ///< Null for borrowed memory.
  const void* loan_ = nullptr;
  std::shared_ptr<ViewBase> base_;
};

/// As Python prints a tuple.
std::string describe_shape(Extents shape);

}  // namespace lanewise::runtime
