// A matrix product, a tile at a time: the operands pass through shared memory, and the sums stay
// in registers or in the device's own matrices.
#pragma once

#include <algorithm>

#include "schedules/gpu/threads.h"
#include "schedules/matmul.h"

namespace lanewise::schedules::gpu {

inline constexpr int kShortestTileSide = 16;
inline constexpr int kLongestTileSide = 64;

/// Scratch holds the left operand's rows and then the right's, and in the end the sums.
struct SharedTile {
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

/// The largest that suits the product, and whose scratch fits in `bytes` if any does. The
/// problem's sizes are powers of two.
SharedTile choose_shared_tile(const MatmulProblem& problem, int threads, std::int64_t bytes,
                              bool has_matrices);

/// One program's part of a product, on a GPU.
struct GpuMatmul {
  /// The functions emit code at the builder's place.
  struct Side {
    std::function<ir::Value*()> length;
    std::function<ir::Value*(ir::Value* index)> contains;
    bool is_one_tile = false;
  };
  MatmulElements elements;
  SharedTile tile;
  ir::Value* scratch = nullptr;  ///< A shared array of `tile.elements()`, of the product's type.
  Side rows;
  Side columns;
  Side depth;
  // Whether neighbouring threads should take neighbouring rows of each, and not columns.
  bool left_runs_down = false;
  bool right_runs_down = false;
  bool result_runs_down = false;
  /// Emits the loops that stand around the product.
  std::function<void(const std::function<void()>& body)> for_each_batch;
};

/// All threads must reach it. It ends with a barrier.
void emit_gpu_matmul(const Threads& threads, const GpuMatmul& product);

}  // namespace lanewise::schedules::gpu
