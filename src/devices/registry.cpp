#include "devices/registry.h"

#include <cstdlib>
#include <utility>

#include "devices/emulated/device.h"
#include "devices/gpus.h"
#include "devices/sim/device.h"
#include "runtime/running.h"
#include "runtime/threads.h"
#include "support/text.h"

namespace lanewise::devices {
namespace {

runtime::Device& simulator() {
  static runtime::Device& device = *sim::make_device().release();
  return device;
}

runtime::Device* default_device = nullptr;
thread_local runtime::Device* chosen_device = nullptr;

runtime::Device& open_default() {
  const char* forced = std::getenv("LANEWISE_FORCE_DEVICE");
  if (forced != nullptr && *forced != '\0') return open(forced);
  const char* name = std::getenv("LANEWISE_DEVICE");
  try {
    return open(name == nullptr || *name == '\0' ? "cpu" : name);
  } catch (const Error& error) {
    throw Error(error.kind, concat("LANEWISE_DEVICE: ", error.what()), {}, error.mend);
  }
}

}  // namespace

cpu::Device& cpu_device() {
  return runtime::immortal<cpu::Device>();
}

runtime::Device& open(std::string_view name) {
  if (name == "cpu") return cpu_device();
  if (name == "sim") return simulator();
  if (runtime::Device* device = emulated::open(name)) return *device;
  if (runtime::Device* device = name == "auto" ? best_gpu() : open_gpu(name)) return *device;
  if (name == "auto") return cpu_device();
  throw Error(ErrorKind::Device, concat("there is no device '", name, "'"), {},
              "Choose one of: cpu, sim, cuda, hip, metal, opencl, riscv, aarch64, auto.");
}

runtime::Device& current() {
  if (chosen_device != nullptr) return *chosen_device;
  if (default_device == nullptr) default_device = &open_default();
  return *default_device;
}

std::optional<std::string> choose(const std::optional<std::string>& name) {
  runtime::Device* previous = std::exchange(chosen_device, name ? &open(*name) : nullptr);
  return previous != nullptr ? std::optional(previous->name()) : std::nullopt;
}

void follow_environment() {
  default_device = nullptr;
  const char* target = std::getenv("LANEWISE_CPU");
  cpu_device().request_target(target != nullptr ? target : "");
}

void for_each_queue(void (*visit)(runtime::Queue& queue)) {
  visit(cpu_device().queue());
  for (gpu::Device* device : open_gpus()) visit(device->queue());
}

std::optional<GpuDescription> describe_gpu(std::string_view name) {
  const auto* device = dynamic_cast<const gpu::Device*>(&open(name));
  if (device == nullptr) return std::nullopt;
  const auto& [target, model, driver, memory, buffer] = device->properties();
  return GpuDescription(model, driver, !target.is_cpu, memory, buffer, target.max_threads,
                        target.max_shared_bytes, target.has_float64);
}

void empty_cache(std::string_view name) {
  runtime::Device& device = open(name);
  if (device.shares_host_memory()) return device.empty_cache();
  drain(device.queue());
  const runtime::Unlocked unlocked;
  device.empty_cache();
}

void forget_code() {
  cpu_device().forget();
  for (gpu::Device* device : open_gpus()) device->kernels().forget();
}

}  // namespace lanewise::devices
