#include "runtime/remote.h"

#include <array>
#include <atomic>
#include <utility>

namespace lanewise::runtime {
namespace {

constexpr std::uintptr_t kRemoteMark = std::uintptr_t{1} << 62;
constexpr std::size_t kMostDevices = kRemoteMark >> kDeviceAddressBits;

std::array<RemoteDevice*, kMostDevices> devices;
std::atomic<std::size_t> device_count = 0;

}  // namespace

RemoteDevice::RemoteDevice(std::string name) : Device(std::move(name)), number_(device_count++) {
  if (number_ >= kMostDevices) throw Error(ErrorKind::Device, "a process can open at most 64 GPUs");
  devices.at(number_) = this;
}

RemoteDevice& RemoteDevice::at(const std::byte* address) {
  ensure(is_remote(address), "an address in the host's memory was taken for a device's");
  return *devices.at((std::bit_cast<std::uintptr_t>(address) - kRemoteMark) >> kDeviceAddressBits);
}

std::byte* RemoteDevice::remote_address(DeviceAddress address) const {
  ensure(address >> kDeviceAddressBits == 0, "a device's address has too many bits");
  return std::bit_cast<std::byte*>(kRemoteMark | number_ << kDeviceAddressBits | address);
}

}  // namespace lanewise::runtime
