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
  std::erase_if(operands, [](const runtime::BoundTensor& operand) {
    return operand.view.size == 0 || !(operand.use.read || operand.use.written);
  });
  std::ranges::sort(operands, {}, [](const auto& operand) { return operand.view.first_byte; });
  for (auto first = operands.begin(); first != operands.end();) {
    auto last = first;
    std::uintptr_t end = first->view.end_byte;
    for (; last != operands.end() && last->view.first_byte < end; ++last) {
      end = std::max(end, last->view.end_byte);
    }
    add_region(runner, {first, last}, end, words);
    first = last;
  }
}

void Mirror::add_region(Runner& runner, std::span<const runtime::BoundTensor> operands,
                        std::uintptr_t end, std::span<std::int64_t> words) {
  const std::uintptr_t start = operands.front().view.first_byte;
  const std::size_t bytes = end - start;
  std::size_t alignment = 1;
  bool is_written = false;
  for (const runtime::BoundTensor& operand : operands) {
    alignment = std::max<std::size_t>(alignment, ir::byte_size(operand.view.dtype));
    is_written = is_written || operand.use.written;
  }
  // The copy ends at a page's end, but for what keeps its elements aligned.
  const std::size_t padding = (alignment - end % alignment) % alignment;
  Region region{std::bit_cast<std::byte*>(start), runner.borrow(bytes + padding)};
  std::memcpy(region.copy.host, region.original, bytes);
  if (is_written) region.before.assign(region.copy.host, region.copy.host + bytes);
  for (const runtime::BoundTensor& operand : operands) {
    words[operand.address_word] += region.copy.guest - static_cast<std::int64_t>(start);
  }
  statistics_.sent += static_cast<std::int64_t>(bytes);
  regions_.push_back(std::move(region));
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
