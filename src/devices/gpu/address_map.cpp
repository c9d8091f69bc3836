#include "devices/gpu/address_map.h"

namespace lanewise::devices::gpu {
namespace {

/// Buffers begin at multiples of this, with at least as much between them.
constexpr Address kSpacing = 4096;
constexpr Address kEnd = Address{1} << runtime::kDeviceAddressBits;

Address after(Address address, std::size_t bytes) {
  return (address + bytes + 2 * kSpacing - 1) / kSpacing * kSpacing;
}

}  // namespace

Address AddressMap::add(void* handle, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  // Addresses go round, so that a stale one is seldom another buffer's.
  while (true) {
    if (next_ == 0 || after(next_, bytes) > kEnd) next_ = kSpacing;
    const auto following = entries_.lower_bound(next_);
    if (following == entries_.end() || after(next_, bytes) <= following->first) break;
    next_ = after(following->first, following->second.bytes);
  }
  const Address address = next_;
  entries_.emplace(address, Entry{handle, bytes});
  next_ = after(address, bytes);
  return address;
}

void* AddressMap::remove(Address address) noexcept {
  const std::scoped_lock lock(mutex_);
  return entries_.extract(address).mapped().handle;
}

AddressMap::Place AddressMap::find(Address address) {
  const std::scoped_lock lock(mutex_);
  auto found = entries_.upper_bound(address);
  ensure(found != entries_.begin(), "an address is before every buffer of its device");
  --found;
  ensure(address - found->first < found->second.bytes, "an address is in no buffer of its device");
  return {found->second.handle, address - found->first};
}

}  // namespace lanewise::devices::gpu
