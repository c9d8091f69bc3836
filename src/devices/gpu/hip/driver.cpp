#include "devices/gpu/hip/driver.h"

#include <array>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <vector>

#include "devices/gpu/module_driver.h"
#include "devices/gpu/runtime_compiler.h"
#include "runtime/threads.h"
#include "support/text.h"

namespace lanewise::devices::gpu::hip {
namespace {

using Code = gpu::ModuleApi::Code;

/// Values of `hipDeviceAttribute_t` from ROCm 5 on. Those for the axes y and z follow those for x.
enum Attribute : int {
  kMaxBlockDimX = 26,
  kMaxGridDimX = 29,
  kMaxThreadsPerBlock = 56,
  kMultiprocessorCount = 63,
  kMaxSharedMemoryPerBlock = 74,
  kWarpSize = 87,
};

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

GpuTarget target_of(int index, const std::string& name) {
  const auto attribute = [index](int number) { return Api::get().common.attribute(index, number); };
  GpuTarget target = GpuTarget::typical(GpuLanguage::Hip);
  target.name = name;
  target.simd_width = attribute(kWarpSize);
  target.max_threads = attribute(kMaxThreadsPerBlock);
  for (const int axis : {0, 1, 2}) {
    target.max_block.at(axis) = attribute(kMaxBlockDimX + axis);
    // Some releases report an unsigned limit as -1.
    const int blocks = attribute(kMaxGridDimX + axis);
    if (blocks > 0) target.max_blocks.at(axis) = blocks;
  }
  target.max_shared_bytes = attribute(kMaxSharedMemoryPerBlock);
  target.compute_units = attribute(kMultiprocessorCount);
  return target;
}

class Driver final : public gpu::ModuleDriver {
 public:
  Driver(int index, gpu::Properties properties, gpu::RuntimeCompiler hiprtc,
         std::string architecture)
      : ModuleDriver(Api::get().common, std::move(properties)),
        index_(index),
        hiprtc_(std::move(hiprtc)),
        architecture_(std::move(architecture)) {}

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

  std::string compile_image(const emit::c_family::Variant& variant) override {
    std::vector<std::string> options = variant.options;
    options.push_back("--offload-arch=" + architecture_);
    return hiprtc_.compile(variant.source, options, "Code");
  }

  const Api& hip_ = Api::get();
  int index_;
  gpu::RuntimeCompiler hiprtc_;
  std::string architecture_;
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
  std::string architecture = architecture_of(index);

  gpu::Properties properties = api.describe(device, target_of(index, name));
  properties.version = concat("HIP ", version, ", hipRTC ", hiprtc.version(), ", ", architecture);
  return std::make_unique<Driver>(index, std::move(properties), std::move(hiprtc),
                                  std::move(architecture));
}

}  // namespace lanewise::devices::gpu::hip
