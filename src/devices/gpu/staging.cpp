#include "devices/gpu/staging.h"

#include <bit>
#include <utility>

#include "runtime/transfer.h"

namespace lanewise::devices::gpu {

Staging::Staging(runtime::RemoteDevice& device, std::vector<runtime::BoundTensor> operands,
                 std::span<std::int64_t> words) {
  for (const runtime::OverlapGroup& group : runtime::find_overlap_groups(std::move(operands))) {
    // A group may begin with a narrow type, and hold wider ones that must stay aligned.
    const std::size_t lead = group.first_byte % sizeof(std::int64_t);
    const std::size_t bytes = group.end_byte - group.first_byte;
    buffers_.push_back(device.allocate(lead + bytes, runtime::Contents::Undefined));
    std::byte* start = buffers_.back()->address() + lead;
    // Outputs go too, since a kernel need not write all of one.
    device.write(start, {std::bit_cast<const std::byte*>(group.first_byte), bytes});

    const auto distance =
        static_cast<std::ptrdiff_t>(std::bit_cast<std::uintptr_t>(start) - group.first_byte);
    for (const runtime::BoundTensor& operand : group.operands) {
      words[operand.address_word] += distance;
      if (!operand.use.written) continue;
      const runtime::View original = runtime::without_broadcasts(operand.view);
      outputs_.push_back({original, runtime::moved(original, distance)});
    }
  }
}

void Staging::write_back() const {
  for (const Output& output : outputs_) runtime::transfer(output.original, output.copy);
}

}  // namespace lanewise::devices::gpu
