// Where an array's elements are, whoever owns them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/type.h"
#include "support/limits.h"

namespace lanewise::runtime {

using Extents = std::span<const std::int64_t>;

/// A launch makes one for each argument, so nothing is initialised until its maker sets it.
struct View {
  std::byte* address;  ///< Of the element whose indices are all zero.
  ir::Scalar dtype;
  bool read_only;
  int rank;
  std::array<std::int64_t, kMaxRank> shape;
  std::array<std::int64_t, kMaxRank> strides;  ///< In elements.

  // `measure` works these out from the members above.
  std::int64_t size;
  bool contiguous;  ///< Whether the elements follow one another in row-major order.
  std::uintptr_t first_byte;
  std::uintptr_t end_byte;

  void measure();
  /// Sets the strides of a contiguous array of this shape.
  void lay_out_rows();

  Extents extents() const { return std::span(shape).first(rank); }
  Extents steps() const { return std::span(strides).first(rank); }
};

/// Whether the two have a byte in common between their lowest and highest addresses.
inline bool may_overlap(const View& a, const View& b) {
  return a.size != 0 && b.size != 0 && a.first_byte < b.end_byte && b.first_byte < a.end_byte;
}

/// Whether equal indices always name the same element in both.
bool has_same_elements(const View& a, const View& b);

/// False only if different indices never name the same element.
bool may_repeat_elements(const View& view);

/// Copies between views of one shape and dtype that do not overlap, in host memory.
void copy_elements(const View& to, const View& from);

}  // namespace lanewise::runtime
