#include "devices/gpus.h"

#include <array>
#include <atomic>
#include <charconv>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "devices/gpu/cuda/driver.h"
#include "devices/gpu/fork.h"
#include "devices/gpu/hip/driver.h"
#include "devices/gpu/host.h"
#include "devices/gpu/known_answer.h"
#include "devices/gpu/metal/driver.h"
#include "devices/gpu/opencl/driver.h"
#include "devices/gpu/signals.h"
#include "runtime/threads.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::devices {
namespace {

struct Kind {
  GpuLanguage language;
  int (*count_devices)();
  std::unique_ptr<gpu::Driver> (*open_driver)(int index, const std::string& name);
};

/// In the order of `GpuLanguage`, which is also the order that `auto` prefers.
constexpr std::array<Kind, 4> kKinds{{
    {GpuLanguage::Cuda, gpu::cuda::count_devices, gpu::cuda::open_driver},
    {GpuLanguage::Hip, gpu::hip::count_devices, gpu::hip::open_driver},
    {GpuLanguage::Metal, gpu::metal::count_devices, gpu::metal::open_driver},
    {GpuLanguage::OpenCL, gpu::opencl::count_devices, gpu::opencl::open_driver},
}};

const Kind& kind_of(GpuLanguage language) {
  return kKinds.at(static_cast<std::size_t>(language));
}

/// Devices are never destroyed, because other threads may still be launching at exit.
struct Opened {
  std::mutex mutex;
  std::map<std::pair<GpuLanguage, int>, gpu::Device*> devices;
};

Opened& opened() {
  return runtime::immortal<Opened>();
}

std::string canonical_name(GpuLanguage language, int index) {
  return index == 0 ? std::string(name_of(language)) : concat(name_of(language), ':', index);
}

std::unique_ptr<gpu::Driver> open_driver(GpuLanguage language, int index) {
  const gpu::KeptSignals kept;
  const int count = count_gpus(language);
  if (index < count) return kind_of(language).open_driver(index, canonical_name(language, index));
  if (count == 0) throw Error(ErrorKind::Device, "its driver finds no device");
  throw Error(ErrorKind::Device, concat("its driver finds only ", count), {},
              concat("The first is '", name_of(language), ":0'."));
}

gpu::Device& open(GpuLanguage language, int index) {
  const std::scoped_lock lock(opened().mutex);
  const auto known = opened().devices.find({language, index});
  if (known != opened().devices.end()) return *known->second;
  try {
    auto device = std::make_unique<gpu::Device>(open_driver(language, index), index);
    return *(opened().devices[{language, index}] = device.release());
  } catch (const Error& error) {
    throw Error(ErrorKind::Device,
                concat("device '", canonical_name(language, index), "' is missing: ", error.what()),
                {}, error.mend);
  }
}

void warn_of_passing_over(std::string_view name, const std::string& trouble) {
  gpu::host.warn(concat("auto does not take '", name, "': ", trouble));
}

int count_or_zero(GpuLanguage language) {
  try {
    return count_gpus(language);
  } catch (const Error& error) {
    // A driver that is only absent comes with a mend. Any other is there, and has failed to start.
    if (error.mend.empty()) warn_of_passing_over(name_of(language), error.what());
  } catch (const std::bad_alloc& error) {
    warn_of_passing_over(name_of(language), error.what());
  }
  return 0;
}

gpu::Device* open_if_sound(GpuLanguage language, int index) {
  std::string trouble;
  try {
    gpu::Device& device = open(language, index);
    if (device.properties().target.is_cpu) return nullptr;
    gpu::check_known_answer(device);
    return &device;
  } catch (const Error& error) {
    trouble = concat(error.what(), error.mend.empty() ? "" : ". ", error.mend);
  } catch (const std::bad_alloc& error) {
    trouble = error.what();
  }
  warn_of_passing_over(canonical_name(language, index), trouble);
  return nullptr;
}

gpu::Device* find_best_gpu() {
  for (const Kind& kind : kKinds) {
    const int count = count_or_zero(kind.language);
    for (int index = 0; index < count; ++index) {
      if (gpu::Device* device = open_if_sound(kind.language, index)) return device;
    }
  }
  return nullptr;
}

}  // namespace

gpu::Device* open_gpu(std::string_view name) {
  const std::size_t colon = name.find(':');
  const std::optional<GpuLanguage> language = find_gpu_language(name.substr(0, colon));
  if (!language) return nullptr;
  int index = 0;
  if (colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto [last, failure] = std::from_chars(name.data() + colon + 1, end, index);
    if (failure != std::errc() || last != end || index < 0) return nullptr;
  }
  return &open(*language, index);
}

int count_gpus(GpuLanguage kind) {
  gpu::refuse_if_forked();
  const gpu::KeptSignals kept;
  return kind_of(kind).count_devices();
}

gpu::Device* best_gpu() {
  static std::atomic<gpu::Device*> best = nullptr;
  static std::atomic<bool> is_decided = false;
  // The test lets other threads run, so it holds no lock, and two threads may both make it.
  if (!is_decided) {
    best = find_best_gpu();
    is_decided = true;
  }
  return best;
}

std::vector<gpu::Device*> open_gpus() {
  if (gpu::is_forked()) return {};
  const std::scoped_lock lock(opened().mutex);
  return mapped(opened().devices, [](const auto& entry) { return entry.second; });
}

}  // namespace lanewise::devices
