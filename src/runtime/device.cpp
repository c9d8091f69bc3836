#include "runtime/device.h"

#include <algorithm>

#include "runtime/host_queue.h"
#include "runtime/threads.h"

namespace lanewise::runtime {

std::shared_ptr<DeviceMemory> HostDevice::allocate(std::size_t bytes, Contents contents) {
  return pool_.take(bytes, contents);
}

void HostDevice::upload(DeviceMemory& to, std::size_t offset, std::span<const std::byte> from) {
  ensure(offset <= to.bytes() && from.size() <= to.bytes() - offset, "an upload overruns");
  to.expose();
  std::ranges::copy(from, to.address() + offset);
}

void HostDevice::download(std::span<std::byte> to, const DeviceMemory& from, std::size_t offset) {
  ensure(offset <= from.bytes() && to.size() <= from.bytes() - offset, "a download overruns");
  std::copy_n(from.address() + offset, to.size(), to.data());
}

Queue& HostDevice::queue() {
  return PerProcess<HostQueue>::get();
}

}  // namespace lanewise::runtime
