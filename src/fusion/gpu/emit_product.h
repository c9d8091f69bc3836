// A matrix product, a tile at a time: the operands pass through shared memory, and the sums stay
// in registers or in the device's own matrices.
#pragma once

#include <algorithm>

#include "fusion/gpu/writer.h"

namespace lanewise::array::gpu {

inline constexpr int kShortestTileSide = 16;
inline constexpr int kLongestTileSide = 64;

/// Scratch holds the left operand's rows and then the right's, and in the end the sums.
struct Tile {
  int rows = 0;
  int columns = 0;
  int depth = 0;
  bool uses_matrices = false;

  // One spare element after each row puts a column's elements in different banks.
  int left_stride() const { return depth + 1; }
  int right_stride() const { return columns + 1; }
  int right_offset() const { return rows * left_stride(); }
  int operand_elements() const { return right_offset() + depth * right_stride(); }
  int elements() const { return std::max(operand_elements(), rows * columns); }
};

/// The largest that suits the product, and whose scratch fits in `bytes` if any does.
Tile choose_tile(const Program& program, const Group& group, const Definition& product, int threads,
                 std::int64_t bytes, bool has_matrices);

void emit_product(const Writer& writer, const Definition& product, const Tile& tile);

}  // namespace lanewise::array::gpu
