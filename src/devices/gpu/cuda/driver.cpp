#include "devices/gpu/cuda/driver.h"

#include <algorithm>
#include <utility>

#include "devices/gpu/cuda/nvrtc.h"
#include "devices/gpu/module_driver.h"
#include "runtime/threads.h"
#include "support/text.h"

namespace lanewise::devices::gpu::cuda {
namespace {

using Code = gpu::ModuleApi::Code;
using Handle = gpu::ModuleApi::Handle;

// Values of `CUdevice_attribute`.
constexpr gpu::ModuleApi::Limits kLimits{
    .threads = 1, .block_x = 2, .grid_x = 5, .shared_bytes = 8, .compute_units = 16};
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;
constexpr int kMaxSharedMemoryPerBlockOptIn = 97;

constexpr int kFunctionMaxDynamicSharedBytes = 8;
constexpr int kVolta = 70;

struct Api {
  static const Api& get() { return runtime::immortal<Api>(); }

  std::string explain(Code code) const {
    const char* name = nullptr;
    const char* meaning = nullptr;
    if (error_name(code, &name) != 0 || error_meaning(code, &meaning) != 0) {
      return concat("CUDA error ", code);
    }
    return concat(name, " (", meaning, ')');
  }

  gpu::ModuleApi common{
      gpu::Library("LANEWISE_CUDA_LIBRARY", {"libcuda.so.1"}, "Install NVIDIA's driver."),
      [](const char* in_cuda, const char* /*in_hip*/) { return in_cuda; },
      [this](Code code) { return explain(code); }};
  const gpu::Library& library = common.library;

  Function<Code(Code, const char**)> error_name{library, "cuGetErrorName"};
  Function<Code(Code, const char**)> error_meaning{library, "cuGetErrorString"};
  Function<Code(int*)> version{library, "cuDriverGetVersion"};
  Function<Code(Handle*, int)> retain_context{library, "cuDevicePrimaryCtxRetain"};
  Function<Code(Handle)> push_context{library, "cuCtxPushCurrent_v2"};
  Function<Code(Handle*)> pop_context{library, "cuCtxPopCurrent_v2"};
  Function<Code(Handle, int, int)> set_function_attribute{library, "cuFuncSetAttribute"};
};

/// It works in the device's primary context, as the CUDA runtime and so PyTorch do.
class Driver final : public gpu::ModuleDriver {
 public:
  Driver(int device, gpu::Properties properties, gpu::RuntimeCompiler nvrtc)
      : ModuleDriver(Api::get().common, std::move(properties), std::move(nvrtc)) {
    cuda_.common.call(cuda_.retain_context, &context_, device);
  }

 private:
  int enter() override {
    cuda_.common.call(cuda_.push_context, context_);
    return 0;
  }

  void leave(int /*before*/) noexcept override {
    Handle popped = nullptr;
    cuda_.pop_context(&popped);
  }

  void prepare(Handle function, const emit::c_family::Variant& variant) override {
    if (variant.dynamic_shared_bytes == 0) return;
    cuda_.common.call(cuda_.set_function_attribute, function, kFunctionMaxDynamicSharedBytes,
                      static_cast<int>(variant.dynamic_shared_bytes));
  }

  const Api& cuda_ = Api::get();
  Handle context_ = nullptr;
};

}  // namespace

int count_devices() {
  return Api::get().common.count_devices();
}

std::unique_ptr<gpu::Driver> open_driver(int index, const std::string& name) {
  const gpu::ModuleApi& api = Api::get().common;
  int device = 0;
  api.call(api.device_at, &device, index);
  int version = 0;  // 12080 for 12.8
  api.call(Api::get().version, &version);
  const int capability = 10 * api.attribute(device, kComputeCapabilityMajor) +
                         api.attribute(device, kComputeCapabilityMinor);
  gpu::RuntimeCompiler nvrtc = open_nvrtc(version / 1000);
  nvrtc.architecture = choose_architecture(nvrtc, capability);

  gpu::Properties properties = api.describe(device, GpuTarget::typical(GpuLanguage::Cuda), kLimits);
  GpuTarget& target = properties.target;
  target.name = name;
  target.schedules_lanes_apart = capability >= kVolta;
  target.max_shared_bytes = std::max<std::int64_t>(
      target.max_shared_bytes, api.attribute(device, kMaxSharedMemoryPerBlockOptIn));
  properties.version = concat("CUDA ", version / 1000, '.', version % 1000 / 10, ", NVRTC ",
                              nvrtc.version(), ", sm_", capability);
  return std::make_unique<Driver>(device, std::move(properties), std::move(nvrtc));
}

}  // namespace lanewise::devices::gpu::cuda
