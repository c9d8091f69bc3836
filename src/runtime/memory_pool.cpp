#include "runtime/memory_pool.h"

#include <algorithm>
#include <new>
#include <utility>

namespace lanewise::runtime {
namespace {

/// The C library reuses smaller blocks well enough by itself.
constexpr std::size_t kLeastPooledBytes = std::size_t{64} << 10;
constexpr std::size_t kMostIdleBlocks = 256;
/// Between these, the pool may hold twice what the program has ever used at once.
constexpr std::int64_t kLeastAllowance = std::int64_t{64} << 20;
constexpr std::int64_t kMostAllowance = std::int64_t{1} << 30;

std::int64_t size_of(const DeviceMemory& buffer) {
  return static_cast<std::int64_t>(buffer.bytes());
}

}  // namespace

class MemoryPool::Lease final : public DeviceMemory {
 public:
  Lease(MemoryPool& pool, std::shared_ptr<DeviceMemory> block, std::size_t bytes)
      : DeviceMemory(block->address(), bytes), pool_(pool), block_(std::move(block)) {
    pool_.statistics_.hold(size_of(*this));
  }

  ~Lease() override {
    pool_.statistics_.live -= size_of(*this);
    if (block_->bytes() >= kLeastPooledBytes) pool_.keep(std::move(block_));
  }

 private:
  MemoryPool& pool_;
  std::shared_ptr<DeviceMemory> block_;
};

std::shared_ptr<DeviceMemory> MemoryPool::take(std::size_t bytes, Contents contents) {
  std::shared_ptr<DeviceMemory> block = bytes >= kLeastPooledBytes ? reuse(bytes) : nullptr;
  if (block) {
    if (contents == Contents::Zero) std::fill_n(block->address(), bytes, std::byte{0});
  } else {
    try {
      block = allocate_host(bytes, contents);
    } catch (const std::bad_alloc&) {
      release();
      block = allocate_host(bytes, contents);
    }
  }
  return std::make_shared<Lease>(*this, std::move(block), bytes);
}

void MemoryPool::release() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
  statistics_.pooled = 0;
}

std::shared_ptr<DeviceMemory> MemoryPool::reuse(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  // So that `keep`, which destructors call, never allocates.
  idle_.reserve(kMostIdleBlocks + 1);
  // The block that was freed last is the likeliest to be in a cache.
  const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [bytes](const auto& block) {
    return block->bytes() >= bytes && block->bytes() - bytes <= bytes / 4;
  });
  if (found == idle_.rend()) return nullptr;
  std::shared_ptr<DeviceMemory> block = std::move(*found);
  idle_.erase(std::next(found).base());
  statistics_.pooled -= size_of(*block);
  return block;
}

void MemoryPool::keep(std::shared_ptr<DeviceMemory> block) {
  const std::int64_t allowance = std::clamp(2 * statistics_.peak, kLeastAllowance, kMostAllowance);
  if (size_of(*block) > allowance) return;
  const std::lock_guard lock(mutex_);
  statistics_.pooled += size_of(*block);
  idle_.push_back(std::move(block));
  while (idle_.size() > kMostIdleBlocks || statistics_.pooled > allowance) {
    statistics_.pooled -= size_of(*idle_.front());
    idle_.erase(idle_.begin());
  }
}

}  // namespace lanewise::runtime
