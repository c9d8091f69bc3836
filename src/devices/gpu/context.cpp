#include "devices/gpu/context.h"

#include <utility>

#include "devices/gpu/fork.h"

namespace lanewise::devices::gpu {

using runtime::device_address;

Context::Context(std::unique_ptr<Driver> driver, int index)
    : RemoteDevice(driver->properties().target.name), driver_(std::move(driver)), index_(index) {}

std::shared_ptr<runtime::DeviceMemory> Context::allocate(std::size_t bytes,
                                                         runtime::Contents contents) {
  refuse_if_forked();
  std::shared_ptr<runtime::DeviceMemory> buffer = pool_.take(bytes);
  if (contents == runtime::Contents::Zero && bytes != 0) {
    const Turn turn = take_turn();
    driver_->zero(device_address(buffer->address()), bytes);
  }
  return buffer;
}

void Context::empty_cache() {
  const Turn turn = take_turn();
  pool_.release();
}

void Context::write(std::byte* to, std::span<const std::byte> from) {
  if (from.empty()) return;
  const Turn turn = take_turn();
  driver_->write(device_address(to), from);
  statistics().sent += std::ssize(from);
}

void Context::read(std::span<std::byte> to, const std::byte* from) {
  if (to.empty()) return;
  const Turn turn = take_turn();
  driver_->read(to, device_address(from));
  statistics().fetched += std::ssize(to);
}

void Context::copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes == 0) return;
  const Turn turn = take_turn();
  driver_->copy(device_address(to), device_address(from), bytes);
}

runtime::Queue& Context::queue() {
  refuse_if_forked();
  return queue_;
}

}  // namespace lanewise::devices::gpu
