#include "runtime/device_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <limits>
#include <new>
#include <utility>

namespace lanewise::runtime {
namespace {

constexpr std::size_t kHugePageThreshold = std::size_t{4} << 20;

struct Free {
  void operator()(void* block) const { std::free(block); }
};
using Block = std::unique_ptr<void, Free>;

std::byte* align_up(void* pointer, std::size_t alignment) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  return static_cast<std::byte*>(pointer) + (alignment - address % alignment) % alignment;
}

class HostBuffer final : public DeviceMemory {
 public:
  HostBuffer(Block block, std::size_t bytes)
      : DeviceMemory(align_up(block.get(), kBufferAlignment), bytes), block_(std::move(block)) {}

 private:
  Block block_;
};

void advise_huge_pages([[maybe_unused]] const DeviceMemory& buffer) {
#ifdef MADV_HUGEPAGE
  std::byte* first = align_up(buffer.address(), static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
  // It is only advice, so a refusal does no harm.
  madvise(first, buffer.bytes() - (first - buffer.address()), MADV_HUGEPAGE);
#endif
}

}  // namespace

std::shared_ptr<DeviceMemory> allocate_host(std::size_t bytes, Contents contents) {
  if (bytes > std::numeric_limits<std::ptrdiff_t>::max() - kBufferAlignment) throw std::bad_alloc();
  // `calloc` has no aligned form, and it alone gives zeros without touching fresh pages.
  const std::size_t padded = bytes + kBufferAlignment;
  Block block(contents == Contents::Zero ? std::calloc(padded, 1) : std::malloc(padded));
  if (!block) throw std::bad_alloc();
  auto buffer = std::make_shared<HostBuffer>(std::move(block), bytes);
  if (bytes >= kHugePageThreshold) advise_huge_pages(*buffer);
  return buffer;
}

}  // namespace lanewise::runtime
