// What lowering assumes of a device. `cpu` and `sim` run any plan; a GPU needs one for its limits.
#pragma once

#include <cstdint>
#include <optional>

#include "support/gpu_target.h"
#include "support/target.h"

namespace lanewise::schedules {

/// What one stage may use of a GPU.
struct GpuMachine {
  int threads = 256;  ///< A power of two.
  std::int64_t shared_bytes = 32 << 10;
  int tensors = 24;
  bool has_matrices = false;
  bool has_float64 = true;
};

struct Machine {
  int vector_bytes = 64;
  int vector_registers = 32;
  std::int64_t first_cache_bytes = 32 << 10;
  std::int64_t second_cache_bytes = 1 << 20;
  NarrowDots dots;
  std::optional<GpuMachine> gpu;  ///< If there is one, the rest plays no part.

  static Machine of(const Target& target) {
    return {.vector_bytes = target.vector_bytes,
            .vector_registers = target.vector_registers,
            .dots = target.dots};
  }
  /// With the caches of this processor, where the system tells their sizes.
  static Machine of_host(const Target& target);
  static Machine of_gpu(const GpuTarget& target);
};

}  // namespace lanewise::schedules
