#include "devices/gpu/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "devices/gpu/host.h"
#include "support/error.h"
#include "support/text.h"

namespace lanewise::devices::gpu::cuda {
namespace {

constexpr int kOldestMajor = 11;

std::vector<std::string> candidates(int driver_major) {
  const std::vector<std::string> packages = gpu::host.package_folders();
  std::vector<std::string> toolkits;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder == '/') toolkits.emplace_back(folder);
  }
  toolkits.emplace_back("/usr/local/cuda");

  std::vector<std::string> paths;
  for (int major = std::max(driver_major, kOldestMajor); major >= kOldestMajor; --major) {
    const std::string file = concat("libnvrtc.so.", major, major == kOldestMajor ? ".2" : "");
    paths.push_back(file);
    for (const std::string& folder : packages) {
      paths.push_back(concat(folder, "/nvidia/cu", major, "/lib/", file));
      paths.push_back(concat(folder, "/nvidia/cuda_nvrtc/lib/", file));
    }
    for (const std::string& folder : toolkits) paths.push_back(concat(folder, "/lib64/", file));
  }
  return paths;
}

}  // namespace

gpu::RuntimeCompiler open_nvrtc(int driver_major) {
  gpu::RuntimeCompiler nvrtc(
      gpu::Library("LANEWISE_NVRTC_LIBRARY", candidates(driver_major),
                   "Install the extra [cuda], or: pip install nvidia-cuda-nvrtc-cu12"),
      "nvrtc", "NVRTC");
  // It opens this by name as it compiles, and not every release looks in its own folder.
  const std::string& path = nvrtc.library().path();
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  dlopen(concat(folder, "libnvrtc-builtins.so.", nvrtc.version()).c_str(), RTLD_NOW | RTLD_LOCAL);
  return nvrtc;
}

Architecture choose_architecture(const gpu::RuntimeCompiler& nvrtc, int capability) {
  const gpu::Function<int(int*)> get_count(nvrtc.library(), "nvrtcGetNumSupportedArchs");
  const gpu::Function<int(int*)> get_all(nvrtc.library(), "nvrtcGetSupportedArchs");
  int count = 0;
  nvrtc.check(get_count(&count), get_count.name());
  std::vector<int> known(count);
  nvrtc.check(get_all(known.data()), get_all.name());

  std::erase_if(known, [capability](int each) { return each > capability; });
  if (known.empty()) {
    throw Error(ErrorKind::Device,
                concat("NVRTC ", nvrtc.version(), " cannot compile for compute capability ",
                       capability / 10, '.', capability % 10),
                {}, "Set LANEWISE_NVRTC_LIBRARY to the path of an older NVRTC.");
  }
  const int nearest = std::ranges::max(known);
  if (nearest == capability) return {concat("--gpu-architecture=sm_", nearest), "CUBIN"};
  return {concat("--gpu-architecture=compute_", nearest), "PTX"};
}

}  // namespace lanewise::devices::gpu::cuda
