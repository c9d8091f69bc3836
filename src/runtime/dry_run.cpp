#include "runtime/dry_run.h"

#include <bit>
#include <utility>

#include "runtime/remote.h"
#include "runtime/transfer.h"

namespace lanewise::runtime {
namespace {

/// Addresses that differ by a multiple of this meet the same cache sets and line boundaries.
constexpr std::uintptr_t kPageBytes = 4096;

View bytes_of(const OverlapGroup& group) {
  View view{.address = std::bit_cast<std::byte*>(group.first_byte),
            .dtype = ir::Scalar::UInt8,
            .rank = 1,
            .shape = {static_cast<std::int64_t>(group.end_byte - group.first_byte)},
            .strides = {1}};
  view.measure();
  return view;
}

}  // namespace

DryRun::DryRun(BoundLaunch launch, const ir::Specialization& specialization) {
  for (const OverlapGroup& group : find_overlap_groups(operands_of(launch, specialization))) {
    if (!group.is_written) continue;
    const View whole = bytes_of(group);
    const bool is_on_host = !is_remote(whole.address);
    const std::size_t bytes = whole.size + kPageBytes;
    const std::shared_ptr<DeviceMemory> memory =
        is_on_host ? allocate_host(bytes, Contents::Undefined)
                   : RemoteDevice::at(whole.address).allocate(bytes, Contents::Undefined);
    const auto start = std::bit_cast<std::uintptr_t>(memory->address());
    const std::uintptr_t first_byte = start + (group.first_byte - start) % kPageBytes;
    const auto distance = static_cast<std::ptrdiff_t>(first_byte - group.first_byte);
    for (const BoundTensor& operand : group.operands) {
      launch.words[operand.address_word] += distance;
      const View original = without_broadcasts(operand.view);
      if (is_on_host) copies_.push_back({original, moved(original, distance)});
    }
    // A device copies a whole group by itself, but a strided view only through the host.
    if (!is_on_host) copies_.push_back({whole, moved(whole, distance)});
    launch.owners.push_back(memory);
  }
  batch_ = std::make_shared<Batch>(Batch{{std::move(launch)}});
}

void DryRun::reset() const {
  for (const Copy& copy : copies_) transfer(copy.stand_in, copy.original);
}

}  // namespace lanewise::runtime
