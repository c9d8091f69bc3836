#include "devices/gpu/hip/driver.h"

#include <array>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <vector>

#include "devices/gpu/module_driver.h"
#include "runtime/threads.h"
#include "support/text.h"

namespace lanewise::devices::gpu::hip {
namespace {

using Code = gpu::ModuleApi::Code;

// Values of `hipDeviceAttribute_t` from ROCm 5 on.
constexpr gpu::ModuleApi::Limits kLimits{
    .threads = 56, .block_x = 26, .grid_x = 29, .shared_bytes = 74, .compute_units = 63};
constexpr int kWarpSize = 87;

constexpr const char* kMend = "Install ROCm 5 or later.";

/// The newest first, on the loader's path and then in ROCm's own folder.
std::vector<std::string> candidates(const std::string& stem) {
  const char* chosen = std::getenv("ROCM_PATH");
  const std::string root = chosen != nullptr && *chosen == '/' ? chosen : "/opt/rocm";
  std::vector<std::string> paths;
  for (const std::string& folder : {std::string(), root + "/lib/"}) {
    for (const char* version : {"", ".7", ".6", ".5"}) {
      paths.push_back(concat(folder, stem, ".so", version));
    }
  }
  return paths;
}

struct Api {
  static const Api& get() { return runtime::immortal<Api>(); }

  gpu::ModuleApi common{
      gpu::Library("LANEWISE_HIP_LIBRARY", candidates("libamdhip64"), kMend),
      [](const char* /*in_cuda*/, const char* in_hip) { return in_hip; },
      [this](Code code) { return concat(error_name(code), " (", error_meaning(code), ')'); }};
  const gpu::Library& library = common.library;

  Function<const char*(Code)> error_name{library, "hipGetErrorName"};
  Function<const char*(Code)> error_meaning{library, "hipGetErrorString"};
  Function<Code(int*)> version{library, "hipRuntimeGetVersion"};
  Function<Code(void*, int)> device_properties{library, "hipGetDeviceProperties"};
  Function<Code(int*)> get_device{library, "hipGetDevice"};
  Function<Code(int)> set_device{library, "hipSetDevice"};
};

gpu::RuntimeCompiler open_hiprtc() {
  // Early releases of ROCm 5 have it in the runtime's library.
  std::vector<std::string> paths = candidates("libhiprtc");
  paths.push_back(Api::get().library.path());
  return {gpu::Library("LANEWISE_HIPRTC_LIBRARY", paths, kMend), "hiprtc", "hipRTC"};
}

/// Such as "gfx90a:sramecc+:xnack-". Only `hipDeviceProp_t` has it, and that struct's layout
/// differs between releases, so it is found by its prefix.
std::string architecture_of(int index) {
  constexpr std::size_t kModelBytes = 256;
  alignas(std::int64_t) std::array<char, 8192> bytes{};
  Api::get().common.call(Api::get().device_properties, bytes.data(), index);
  const std::size_t start = std::string_view(bytes.data(), bytes.size()).find("gfx", kModelBytes);
  if (start == std::string_view::npos) {
    throw Error(ErrorKind::Device, "HIP does not name the GPU's architecture", {},
                "The hip device is for AMD's GPUs. For NVIDIA's, use cuda.");
  }
  return bytes.data() + start;
}

class Driver final : public gpu::ModuleDriver {
 public:
  Driver(int index, gpu::Properties properties, gpu::RuntimeCompiler hiprtc)
      : ModuleDriver(Api::get().common, std::move(properties), std::move(hiprtc)), index_(index) {}

 private:
  int enter() override {
    int before = 0;
    hip_.common.call(hip_.get_device, &before);
    if (before != index_) hip_.common.call(hip_.set_device, index_);
    return before;
  }

  void leave(int before) noexcept override {
    if (before != index_) hip_.set_device(before);
  }

  const Api& hip_ = Api::get();
  int index_;
};

}  // namespace

int count_devices() {
  // With no GPU, `hipInit` calls the device invalid, and some releases then crash in other calls.
  constexpr Code kInvalidDevice = 101;
  const gpu::ModuleApi& api = Api::get().common;
  return api.initialize(0) == kInvalidDevice ? 0 : api.count_devices();
}

std::unique_ptr<gpu::Driver> open_driver(int index, const std::string& name) {
  const gpu::ModuleApi& api = Api::get().common;
  int device = 0;
  api.call(api.device_at, &device, index);
  int version = 0;
  api.call(Api::get().version, &version);
  gpu::RuntimeCompiler hiprtc = open_hiprtc();
  const std::string architecture = architecture_of(index);
  hiprtc.architecture = {"--offload-arch=" + architecture, "Code"};
  gpu::Properties properties = api.describe(device, GpuTarget::typical(GpuLanguage::Hip), kLimits);
  properties.target.name = name;
  properties.target.simd_width = api.attribute(device, kWarpSize);
  properties.version = concat("HIP ", version, ", hipRTC ", hiprtc.version(), ", ", architecture);
  return std::make_unique<Driver>(index, std::move(properties), std::move(hiprtc));
}

}  // namespace lanewise::devices::gpu::hip
