#include "runtime/device.h"

#include "runtime/host_queue.h"
#include "runtime/threads.h"

namespace lanewise::runtime {

std::shared_ptr<DeviceMemory> HostDevice::allocate(std::size_t bytes, Contents contents) {
  return pool_.take(bytes, contents);
}

Queue& HostDevice::queue() {
  return PerProcess<HostQueue>::get();
}

}  // namespace lanewise::runtime
