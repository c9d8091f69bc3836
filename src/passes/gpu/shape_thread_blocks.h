#pragma once

#include <array>

#include "ir/function.h"
#include "support/gpu_target.h"

namespace lanewise::passes::gpu {

/// How a program's threads lie on the device's.
struct ThreadBlockShape {
  /// Whether programs have one thread, and may share a block.
  bool packed = false;
  std::array<int, 3> threads{1, 1, 1};  ///< Of one program, with any that were added.
  /// The axis of the grid that should lie along the device's x, y and z.
  std::array<int, 3> grid_axes{0, 1, 2};

  int thread_count() const { return threads[0] * threads[1] * threads[2]; }
  bool is_flat() const { return threads[0] == thread_count(); }
};

/// Chooses the shape, and asks for each position once, at the start. Afterwards `local_id` follows
/// the shape, and a flat one has only `thread_index`. Where lanes meet, the last SIMD group is
/// filled up with threads that return at once. A packed program's shared arrays become local.
void shape_thread_blocks(ir::Function& function, std::array<int, 3> threads,
                         const GpuTarget& target, ThreadBlockShape& shape);

}  // namespace lanewise::passes::gpu
