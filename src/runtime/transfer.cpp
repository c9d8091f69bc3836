#include "runtime/transfer.h"

#include <algorithm>

#include "runtime/bound_tensors.h"
#include "runtime/remote.h"

namespace lanewise::runtime {
namespace {

/// How much of a constant tensor the host makes. The device copies the rest.
constexpr std::int64_t kFirstFilledElements = 1 << 14;

std::byte* first_byte(const View& view) {
  return std::bit_cast<std::byte*>(view.first_byte);
}

std::size_t reach(const View& view) {
  return view.end_byte - view.first_byte;
}

/// Memory of the host's with room for all that a view reaches, and the view as it lies there.
struct Mirror {
  explicit Mirror(const View& original)
      : memory(allocate_host(reach(original), Contents::Undefined)),
        view(moved(original,
                   static_cast<std::ptrdiff_t>(std::bit_cast<std::uintptr_t>(memory->address()) -
                                               original.first_byte))) {}

  std::span<std::byte> bytes() const { return {memory->address(), memory->bytes()}; }

  std::shared_ptr<DeviceMemory> memory;
  View view;
};

Mirror fetch(const View& remote) {
  Mirror mirror(remote);
  RemoteDevice::at(remote.address).read(mirror.bytes(), first_byte(remote));
  return mirror;
}

/// `to` is contiguous, and `element` is in the host's memory.
void fill(RemoteDevice& device, const View& to, std::byte* element) {
  View source{.address = element,
              .dtype = to.dtype,
              .rank = 1,
              .shape = {std::min(to.size, kFirstFilledElements)}};
  source.measure();
  View start = source;
  start.lay_out_rows();
  start.measure();
  const Mirror pattern(start);
  copy_elements(pattern.view, source);
  device.write(to.address, pattern.bytes());
  for (std::size_t done = reach(start); done < reach(to); done *= 2) {
    device.copy(to.address + done, to.address, std::min(done, reach(to) - done));
  }
}

void send(const View& to, const View& from) {
  RemoteDevice& device = RemoteDevice::at(to.address);
  if (to.contiguous && from.contiguous) return device.write(to.address, {from.address, reach(to)});
  const auto item_bytes = static_cast<std::size_t>(ir::byte_size(to.dtype));
  if (to.contiguous && reach(from) == item_bytes) return fill(device, to, from.address);

  // What lies between the elements goes there and back, so nobody may change it meanwhile.
  const RemoteDevice::Turn turn = device.take_turn();
  const Mirror mirror = to.contiguous ? Mirror(to) : fetch(to);
  copy_elements(mirror.view, from);
  device.write(first_byte(to), mirror.bytes());
}

}  // namespace

void transfer(const View& to, const View& from) {
  if (to.size == 0) return;
  if (!is_remote(from.address)) {
    return is_remote(to.address) ? send(to, from) : copy_elements(to, from);
  }
  RemoteDevice& source = RemoteDevice::at(from.address);
  if (to.contiguous && from.contiguous) {
    if (!is_remote(to.address)) return source.read({to.address, reach(to)}, from.address);
    if (&RemoteDevice::at(to.address) == &source) {
      return source.copy(to.address, from.address, reach(to));
    }
  }
  transfer(to, fetch(from).view);
}

}  // namespace lanewise::runtime
