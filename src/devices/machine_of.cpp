#include "devices/machine_of.h"

#include "devices/emulated/processor.h"
#include "devices/gpu/device.h"
#include "devices/registry.h"

namespace lanewise::devices {

schedules::Machine machine_of(const runtime::Device& device) {
  if (const auto* gpu = dynamic_cast<const gpu::Device*>(&device)) {
    return schedules::Machine::of_gpu(gpu->properties().target);
  }
  const std::optional<emulated::Processor> processor = emulated::find_processor(device.name());
  if (!processor && &device != &cpu_device()) return {};
  const Target target = processor ? processor->target : cpu_device().target();
  return schedules::Machine::of_host(target);
}

}  // namespace lanewise::devices
