#include "runtime/arrangement.h"

#include <algorithm>
#include <numeric>

namespace lanewise::runtime {
namespace {

constexpr int kBitsPerAxis = 4;
static_assert(kMaxRank <= 1 << kBitsPerAxis && kMaxRank * kBitsPerAxis <= 64);

}  // namespace

void Arrangement::sort_strided_axes(const View& view) {
  std::array<int, kMaxRank> storage{};
  const std::span<int> axes = std::span(storage).first(view.rank);
  std::iota(axes.begin(), axes.end(), 0);
  const auto coarseness = [&](int axis) {
    const bool stands_still = view.shape[axis] == 1 || view.strides[axis] == 0;
    return std::pair(stands_still ? INT64_MAX : std::abs(view.strides[axis]), -axis);
  };
  std::ranges::sort(axes, std::greater(), coarseness);
  if (std::ranges::is_sorted(axes)) return;

  arranged_ = view;
  for (int axis = 0; axis < view.rank; ++axis) {
    arranged_.shape[axis] = view.shape[axes[axis]];
    arranged_.strides[axis] = view.strides[axes[axis]];
    order_ |= static_cast<std::uint64_t>(axes[axis]) << (kBitsPerAxis * axis);
  }
  arranged_.measure();
  argument.view = &arranged_;
}

void Arrangement::flatten(const View& view) {
  order_ = 0;
  argument.view = &view;
  if (view.rank <= 1) return;
  arranged_ = view;
  arranged_.rank = 1;
  arranged_.shape[0] = view.size;
  arranged_.strides[0] = 1;
  argument.view = &arranged_;
}

int Arrangement::source_axis(int axis) const {
  return order_ == 0 ? axis : static_cast<int>(order_ >> (kBitsPerAxis * axis)) & (kMaxRank - 1);
}

}  // namespace lanewise::runtime
