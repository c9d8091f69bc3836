#include "runtime/view.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace lanewise::runtime {
namespace {

template <typename Element>
void copy_axes(const View& to, Element* target, const View& from, const Element* source, int axis) {
  const std::int64_t extent = to.shape[axis];
  const std::int64_t target_step = to.strides[axis];
  const std::int64_t source_step = from.strides[axis];
  if (axis + 1 < to.rank) {
    for (std::int64_t index = 0; index < extent; ++index) {
      copy_axes(to, target + index * target_step, from, source + index * source_step, axis + 1);
    }
  } else if (target_step == 1 && source_step == 1) {
    std::copy_n(source, extent, target);
  } else if (target_step == 1 && source_step == 0) {
    std::fill_n(target, extent, *source);
  } else {
    for (std::int64_t index = 0; index < extent; ++index) {
      target[index * target_step] = source[index * source_step];
    }
  }
}

template <typename Element>
void copy_as(const View& to, const View& from) {
  copy_axes(to, reinterpret_cast<Element*>(to.address), from,
            reinterpret_cast<const Element*>(from.address), 0);
}

}  // namespace

void View::measure() {
  // Unsigned, because the other extents of an empty array may have any product.
  std::uint64_t count = 1;
  std::uint64_t below = 0;
  std::uint64_t above = 0;
  contiguous = true;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const auto extent = static_cast<std::uint64_t>(shape[axis]);
    const auto stride = static_cast<std::uint64_t>(strides[axis]);
    if (extent != 1 && stride != count) contiguous = false;
    (strides[axis] < 0 ? below : above) += (extent - 1) * stride;
    count *= extent;
  }
  size = static_cast<std::int64_t>(count);
  if (size == 0) contiguous = true;
  const auto item = static_cast<std::uint64_t>(ir::byte_size(dtype));
  first_byte = reinterpret_cast<std::uintptr_t>(address) + below * item;
  end_byte = reinterpret_cast<std::uintptr_t>(address) + (above + 1) * item;
}

void View::lay_out_rows() {
  std::uint64_t count = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<std::int64_t>(count);
    count *= static_cast<std::uint64_t>(std::max<std::int64_t>(shape[axis], 1));
  }
}

bool has_same_elements(const View& a, const View& b) {
  if (a.address != b.address || a.dtype != b.dtype) return false;
  if (!std::ranges::equal(a.extents(), b.extents())) return false;
  return (a.contiguous && b.contiguous) || std::ranges::equal(a.steps(), b.steps());
}

bool may_repeat_elements(const View& view) {
  if (view.contiguous) return false;
  std::array<std::pair<std::int64_t, std::int64_t>, kMaxRank> storage;
  const auto axes = std::span(storage).first(view.rank);
  for (int axis = 0; axis < view.rank; ++axis) {
    axes[axis] = {std::abs(view.strides[axis]), view.shape[axis]};
  }
  std::ranges::sort(axes);
  // No element comes twice if each axis steps over everything that the finer ones reach.
  std::int64_t reach = 0;
  for (const auto& [stride, extent] : axes) {
    if (extent > 1 && stride <= reach) return true;
    reach += stride * (extent - 1);
  }
  return false;
}

void copy_elements(const View& to, const View& from) {
  if (to.size == 0) return;
  const int item = ir::byte_size(to.dtype);
  if (to.contiguous && from.contiguous) {
    std::memcpy(to.address, from.address, static_cast<std::size_t>(to.size) * item);
    return;
  }
  switch (item) {
    case 1: copy_as<std::uint8_t>(to, from); break;
    case 2: copy_as<std::uint16_t>(to, from); break;
    case 4: copy_as<std::uint32_t>(to, from); break;
    default: copy_as<std::uint64_t>(to, from);
  }
}

}  // namespace lanewise::runtime
