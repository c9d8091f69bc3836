#include "support/gpu_target.h"

namespace lanewise::inline support {
namespace {

constexpr std::array<std::string_view, 4> kLanguageNames{"cuda", "hip", "metal", "opencl"};

}  // namespace

std::string_view name_of(GpuLanguage language) {
  return kLanguageNames.at(static_cast<std::size_t>(language));
}

std::optional<GpuLanguage> find_gpu_language(std::string_view name) {
  for (std::size_t at = 0; at < kLanguageNames.size(); ++at) {
    if (kLanguageNames.at(at) == name) return static_cast<GpuLanguage>(at);
  }
  return std::nullopt;
}

GpuTarget GpuTarget::typical(GpuLanguage language) {
  GpuTarget target{.language = language, .name = std::string(name_of(language))};
  switch (language) {
    case GpuLanguage::Cuda:
      target.schedules_lanes_apart = true;
      target.max_shared_bytes = 64 << 10;
      break;
    case GpuLanguage::Hip:
      target.simd_width = 64;
      target.max_shared_bytes = 64 << 10;
      break;
    case GpuLanguage::Metal:
      target.has_float64 = false;
      target.has_64_bit_atomics = false;
      target.has_matrices = true;
      target.max_shared_bytes = 32 << 10;
      target.max_buffers = 31;
      break;
    case GpuLanguage::OpenCL:
      target.simd_width = 0;
      target.max_shared_bytes = 32 << 10;
      target.max_argument_bytes = 1024;
      break;
  }
  return target;
}

}  // namespace lanewise::inline support
