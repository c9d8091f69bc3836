// What the passes and the emitter need to know about a GPU.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lanewise::inline support {

enum class GpuLanguage : std::uint8_t { Cuda, Hip, Metal, OpenCL };

/// "cuda", "hip", "metal" or "opencl".
std::string_view name_of(GpuLanguage language);
std::optional<GpuLanguage> find_gpu_language(std::string_view name);

/// A driver starts from `typical` and fills in what its device reports.
struct GpuTarget {
  GpuLanguage language = GpuLanguage::Cuda;
  std::string name;  ///< What an error calls the device.

  /// The lanes that the hardware runs together: 32, 64, or 0 if the language cannot reach them.
  /// HIP source for 64 also suits 32.
  int simd_width = 32;
  /// Whether a lane can wait for another of its own group, as on NVIDIA's GPUs from Volta on.
  bool schedules_lanes_apart = false;
  bool has_float64 = true;
  bool has_64_bit_atomics = true;
  /// Whether Float32 `/` and `sqrt` round correctly. OpenCL reports that in a device's
  /// `CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT`.
  bool divides_exactly = true;
  bool has_matrices = false;  ///< Metal's `simdgroup_matrix`.
  /// Whether it is a CPU, which runs a block as a loop and has no use for coalescing.
  bool is_cpu = false;

  int max_threads = 1024;  ///< In a block.
  std::array<int, 3> max_block{1024, 1024, 64};
  std::array<std::int64_t, 3> max_blocks{2'147'483'647, 65'535, 65'535};  ///< In a dispatch.
  /// Blocks times threads, along any one axis of a dispatch.
  std::int64_t max_threads_along_axis = 2'147'483'647;
  std::int64_t max_shared_bytes = 48 << 10;
  std::int64_t max_scratch_bytes = 256 << 20;  ///< That one dispatch should ask for.
  int max_argument_bytes = 4096;               ///< The pointers and the words together.
  int max_buffers = 512;                       ///< Arguments of every kind.
  int compute_units = 1;

  /// What nearly every device that takes the language has.
  static GpuTarget typical(GpuLanguage language);
};

}  // namespace lanewise::inline support
