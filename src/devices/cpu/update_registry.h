// The memory that running launches update, so that plain additions never meet another launch's.
#pragma once

#include <cstdint>
#include <span>

namespace lanewise::devices::cpu {

struct AddressRange {
  std::uintptr_t begin;
  std::uintptr_t end;
};

/// Waits until no launch has any of the memory to itself, or `stop` is raised. Gives whether this
/// one now has all of it to itself, which it gets only if it asks and no other launch is there.
bool begin_updates(const void* launch, std::span<const AddressRange> ranges, bool wants_it_alone,
                   const std::int32_t* stop);
void end_updates(const void* launch);
/// Whether `begin_updates` might wait now.
bool is_any_launch_alone();

/// False only if the system says that no other process can see the memory at that address.
bool may_be_shared(const void* address);

}  // namespace lanewise::devices::cpu
