#include "devices/emulated/mirror.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace lanewise::devices::emulated {
namespace {

constexpr std::size_t kComparedBytes = 256;

}  // namespace

Mirror::Mirror(Runner& runner, std::vector<runtime::BoundTensor> operands,
               std::span<std::int64_t> words, runtime::Statistics& statistics)
    : statistics_(statistics) {
  for (const runtime::OverlapGroup& group : runtime::find_overlap_groups(std::move(operands))) {
    const std::size_t bytes = group.end_byte - group.first_byte;
    std::size_t alignment = 1;
    for (const runtime::BoundTensor& operand : group.operands) {
      alignment = std::max<std::size_t>(alignment, ir::byte_size(operand.view.dtype));
    }
    // The copy ends at a page's end, but for what keeps its elements aligned.
    const std::size_t padding = (alignment - group.end_byte % alignment) % alignment;
    Region region{std::bit_cast<std::byte*>(group.first_byte), runner.borrow(bytes + padding)};
    std::memcpy(region.copy.host, region.original, bytes);
    if (group.is_written) region.before.assign(region.copy.host, region.copy.host + bytes);
    for (const runtime::BoundTensor& operand : group.operands) {
      words[operand.address_word] +=
          region.copy.guest - static_cast<std::int64_t>(group.first_byte);
    }
    statistics_.sent += static_cast<std::int64_t>(bytes);
    regions_.push_back(std::move(region));
  }
}

void Mirror::copy_back() const {
  for (const auto& [original, copy, before] : regions_) {
    for (std::size_t start = 0; start < before.size(); start += kComparedBytes) {
      const std::size_t end = std::min(start + kComparedBytes, before.size());
      if (std::memcmp(copy.host + start, &before[start], end - start) == 0) continue;
      for (std::size_t at = start; at < end; ++at) {
        if (copy.host[at] != before[at]) original[at] = copy.host[at];
      }
    }
    statistics_.fetched += std::ssize(before);
  }
}

}  // namespace lanewise::devices::emulated
