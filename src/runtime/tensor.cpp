#include "runtime/tensor.h"

#include <algorithm>
#include <bitset>
#include <new>
#include <stdexcept>
#include <utility>

#include "runtime/remote.h"
#include "runtime/transfer.h"
#include "support/text.h"

namespace lanewise::runtime {
namespace {

OutOfMemory too_large(const Device& device, ir::Scalar dtype, Extents shape) {
  return OutOfMemory(concat("device '", device.name(), "' has no room for a ", ir::user_name(dtype),
                            " tensor of shape ", describe_shape(shape)));
}

void check_rank(std::size_t rank) {
  if (rank <= kMaxRank) return;
  throw std::invalid_argument(concat("a tensor has at most ", kMaxRank, " axes, not ", rank));
}

void set_shape(View& view, Extents shape) {
  check_rank(shape.size());
  view.rank = static_cast<int>(shape.size());
  std::ranges::copy(shape, view.shape.begin());
}

/// The product of `factor` and the positive extents, unless it overflows.
std::optional<std::int64_t> product_of(Extents shape, std::int64_t factor) {
  for (const std::int64_t extent : shape) {
    if (extent > 0 && __builtin_mul_overflow(factor, extent, &factor)) return std::nullopt;
  }
  return factor;
}

/// Replaces a -1, and gives whether the shape then holds `size` elements.
bool complete_shape(std::span<std::int64_t> shape, std::int64_t size, int item_bytes) {
  const auto known_bytes = product_of(shape, item_bytes);
  if (!known_bytes) return false;
  const std::int64_t known = std::ranges::count(shape, 0) > 0 ? 0 : *known_bytes / item_bytes;
  const auto negatives = std::ranges::count_if(shape, [](auto extent) { return extent < 0; });
  if (negatives == 0) return known == size;
  const auto unknown = std::ranges::find(shape, -1);
  if (negatives > 1 || unknown == shape.end() || known == 0 || size % known != 0) return false;
  *unknown = size / known;
  return true;
}

/// Finds strides for `to` by dealing out runs of evenly spaced elements, from the last axis up.
bool restride(View& to, const View& from) {
  int next = from.rank - 1;
  std::int64_t run = 1;
  std::int64_t stride = 1;
  for (int axis = to.rank - 1; axis >= 0; --axis) {
    while (run % to.shape[axis] != 0) {
      const int old = next--;
      if (from.shape[old] == 1) continue;
      if (run == 1) stride = from.strides[old];
      if (from.strides[old] != stride * run) return false;
      run *= from.shape[old];
    }
    to.strides[axis] = stride;
    stride *= to.shape[axis];
    run /= to.shape[axis];
  }
  return true;
}

[[noreturn]] void refuse_broadcast(const View& source, Extents shape) {
  throw std::invalid_argument(concat("cannot broadcast shape ", describe_shape(source.extents()),
                                     " to ", describe_shape(shape)));
}

View broadcast(const View& source, Extents shape) {
  View result = source;
  set_shape(result, shape);
  result.strides.fill(0);
  for (int old = 0; old < source.rank; ++old) {
    if (source.shape[old] == 1) continue;
    const int axis = old + result.rank - source.rank;
    if (axis < 0 || source.shape[old] != shape[axis]) refuse_broadcast(source, shape);
    result.strides[axis] = source.strides[old];
  }
  result.measure();
  return result;
}

}  // namespace

Tensor::Tensor(Device& device, const View& view, std::shared_ptr<const void> owner,
               DeviceMemory* buffer)
    : device_(&device), view_(view), owner_(std::move(owner)), buffer_(buffer) {
  view_.measure();
  const bool is_borrowed = buffer == nullptr;
  const std::uintptr_t end = view_.size == 0 ? view_.first_byte : view_.end_byte;
  const Allocation allocation{view_.first_byte, end, is_borrowed, is_borrowed};
  base_ = std::make_shared<ViewBase>(
      ViewBase{std::make_shared<Allocation>(allocation), view_.first_byte, end, nullptr});
}

Tensor Tensor::with(const View& view) const {
  Tensor other = *this;
  other.view_ = view;
  other.view_.measure();
  return other;
}

void Tensor::detach() {
  const std::uintptr_t end = view_.size == 0 ? view_.first_byte : view_.end_byte;
  base_ = std::make_shared<ViewBase>(ViewBase{base_->allocation, view_.first_byte, end, nullptr});
}

Tensor Tensor::detached() const {
  Tensor other = *this;
  other.detach();
  return other;
}

Tensor Tensor::allocate(Device& device, ir::Scalar dtype, Extents shape, Contents contents) {
  if (std::ranges::any_of(shape, [](auto extent) { return extent < 0; })) {
    throw std::invalid_argument(concat("shape ", describe_shape(shape), " has a negative extent"));
  }
  View view{.dtype = dtype};
  set_shape(view, shape);
  const auto bytes = product_of(shape, ir::byte_size(dtype));
  if (!bytes) throw too_large(device, dtype, shape);
  std::shared_ptr<DeviceMemory> buffer;
  try {
    buffer = device.allocate(std::ranges::count(shape, 0) > 0 ? 0 : *bytes, contents);
  } catch (const std::bad_alloc&) {
    throw too_large(device, dtype, shape);
  }
  view.address = buffer->address();
  view.lay_out_rows();
  return {device, view, buffer, buffer.get()};
}

Tensor Tensor::copy_of(Device& device, const View& source) {
  Tensor copy = allocate(device, source.dtype, source.extents(), Contents::Undefined);
  copy.assign(source);
  return copy;
}

Tensor Tensor::borrow(Device& device, const View& view, std::shared_ptr<const void> owner,
                      const void* loan) {
  Tensor borrowed(device, view, std::move(owner), nullptr);
  borrowed.loan_ = loan;
  return borrowed;
}

const View& Tensor::exposed() const {
  if (buffer_ != nullptr) buffer_->expose();
  Allocation& allocation = *base_->allocation;
  if (!allocation.is_exposed) note_exposure(allocation);
  allocation.is_exposed = true;
  return view_;
}

const View& Tensor::handed_out() const {
  Allocation& allocation = *base_->allocation;
  if (!std::exchange(allocation.is_handed_out, true)) note_handing_out(allocation);
  return exposed();
}

Tensor Tensor::as_read_only() const {
  Tensor other = *this;
  other.view_.read_only = true;
  return other;
}

Tensor Tensor::slice(int axis, std::int64_t start, std::int64_t length, std::int64_t step) const {
  View view = view_;
  if (length > 0 && view.size > 0) {
    view.address += start * view.strides[axis] * ir::byte_size(view.dtype);
  }
  if (length > 1) view.strides[axis] *= step;
  view.shape[axis] = length;
  return with(view);
}

Tensor Tensor::squeeze(int axis) const {
  if (view_.shape[axis] != 1) {
    throw std::invalid_argument(concat("cannot squeeze axis ", axis, " of shape ",
                                       describe_shape(view_.extents()), ": its extent is not 1"));
  }
  View view = view_;
  for (auto* numbers : {&view.shape, &view.strides}) {
    std::shift_left(numbers->begin() + axis, numbers->end(), 1);
  }
  --view.rank;
  return with(view);
}

Tensor Tensor::unsqueeze(int axis) const {
  check_rank(view_.rank + 1);
  View view = view_;
  for (auto* numbers : {&view.shape, &view.strides}) {
    std::shift_right(numbers->begin() + axis, numbers->end(), 1);
    (*numbers)[axis] = 1;
  }
  ++view.rank;
  return with(view);
}

Tensor Tensor::permute(std::span<const int> axes) const {
  std::bitset<kMaxRank> seen;
  for (const int axis : axes) seen.set(axis);
  if (std::ssize(axes) != view_.rank || seen.count() != axes.size()) {
    throw std::invalid_argument(concat("a permutation of shape ", describe_shape(view_.extents()),
                                       " must name each of its axes once"));
  }
  View view = view_;
  for (int axis = 0; axis < view.rank; ++axis) {
    view.shape[axis] = view_.shape[axes[axis]];
    view.strides[axis] = view_.strides[axes[axis]];
  }
  return with(view);
}

Tensor Tensor::broadcast_to(Extents shape) const {
  const bool has_negative = std::ranges::any_of(shape, [](auto extent) { return extent < 0; });
  if (has_negative || std::ssize(shape) < view_.rank) refuse_broadcast(view_, shape);
  if (!product_of(shape, ir::byte_size(view_.dtype))) throw too_large(*device_, view_.dtype, shape);
  View view = broadcast(view_, shape);
  view.read_only = true;
  return with(view);
}

std::optional<Tensor> Tensor::reshape(Extents shape) const {
  View view = view_;
  set_shape(view, shape);
  const int item_bytes = ir::byte_size(view.dtype);
  if (!complete_shape(std::span(view.shape).first(view.rank), view_.size, item_bytes)) {
    throw std::invalid_argument(
        concat("cannot reshape ", describe_shape(view_.extents()), " to ", describe_shape(shape)));
  }
  view.lay_out_rows();
  if (!view_.contiguous && !restride(view, view_)) return std::nullopt;
  return with(view);
}

void Tensor::assign(const View& source) const {
  if (view_.read_only) throw std::invalid_argument("cannot assign to a read-only tensor");
  ensure(source.dtype == view_.dtype, "an assignment mixes dtypes");
  if (may_overlap(view_, source)) {
    assign(copy_of(*device_, source).view());
    return;
  }
  transfer(is_remote(view_.address) ? view_ : exposed(), broadcast(source, view_.extents()));
}

std::string describe_shape(Extents shape) {
  return concat('(', joined(shape, ", "), shape.size() == 1 ? ",)" : ")");
}

}  // namespace lanewise::runtime
