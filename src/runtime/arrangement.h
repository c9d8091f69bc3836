// The layout in which an array graph is given an array, so that one graph serves many layouts.
#pragma once

#include <cstdint>

#include "runtime/launch.h"

namespace lanewise::runtime {

/// It may point into itself, so it never moves.
class Arrangement {
 public:
  /// Puts the axes in the order of memory, so that a transposed array is read as the contiguous one
  /// that it is. The trace puts them back, as a view.
  void sort_axes(const View& view) {
    order_ = 0;
    argument.view = &view;
    if (!view.contiguous) sort_strided_axes(view);
  }
  /// Makes a contiguous array count as having one axis, unless it has none.
  void flatten(const View& view);

  /// Four bits for each axis: which of the array's it is. Zero if none has moved.
  std::uint64_t order() const { return order_; }
  /// Which of the array's axes this one is, unless it is flattened.
  int source_axis(int axis) const;
  /// The dtype, the rank, whether it is contiguous, and if asked, which axes have size 1.
  std::uint64_t layout_word(bool with_unit_axes) const;

  Argument argument{};

 private:
  void sort_strided_axes(const View& view);

  View arranged_;
  std::uint64_t order_ = 0;
};

inline std::uint64_t Arrangement::layout_word(bool with_unit_axes) const {
  const View& view = *argument.view;
  std::uint64_t word = static_cast<std::uint64_t>(view.dtype) << 1U | (view.contiguous ? 1U : 0U);
  word = word << 8U | static_cast<std::uint64_t>(view.rank);
  word <<= kMaxRank;
  for (int axis = 0; with_unit_axes && axis < view.rank; ++axis) {
    if (view.shape[axis] == 1) word |= std::uint64_t{1} << axis;
  }
  return word;
}

}  // namespace lanewise::runtime
