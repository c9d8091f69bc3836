#include "devices/gpu/pool.h"

#include <algorithm>
#include <utility>

#include "devices/gpu/fork.h"
#include "support/text.h"

namespace lanewise::devices::gpu {
namespace {

constexpr std::size_t kGranuleBytes = 256;
/// Past this, the pool holds at most twice what the program has ever used at once.
constexpr std::int64_t kLeastAllowance = std::int64_t{64} << 20;

}  // namespace

class Pool::Lease final : public runtime::DeviceMemory {
 public:
  Lease(Pool& pool, Block block, std::size_t bytes)
      : DeviceMemory(pool.device_.remote_address(block.mapped()), bytes),
        pool_(pool),
        block_(std::move(block)) {
    pool_.device_.statistics().hold(static_cast<std::int64_t>(bytes));
  }

  ~Lease() override {
    pool_.device_.statistics().live -= static_cast<std::int64_t>(bytes());
    if (!is_forked()) pool_.keep(std::move(block_));
  }

 private:
  Pool& pool_;
  Block block_;
};

std::shared_ptr<runtime::DeviceMemory> Pool::take(std::size_t bytes) {
  const auto most = static_cast<std::size_t>(driver_.properties().max_buffer_bytes);
  const std::size_t granules = bytes / kGranuleBytes + (bytes % kGranuleBytes != 0 ? 1 : 0);
  if (granules > most / kGranuleBytes) {
    throw runtime::OutOfMemory(concat("device '", device_.name(), "' has no room for ", bytes,
                                      " bytes: its largest buffer has ", most));
  }
  const std::size_t rounded = std::max<std::size_t>(granules, 1) * kGranuleBytes;
  Block block = reuse(rounded);
  return std::make_shared<Lease>(*this, block ? std::move(block) : allocate(rounded), bytes);
}

void Pool::release() {
  Blocks released;
  {
    const std::scoped_lock lock(mutex_);
    released.swap(idle_);
    device_.statistics().pooled = 0;
  }
  for (const auto& [bytes, address] : released) driver_.free(address);
}

Pool::Block Pool::reuse(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto found = idle_.lower_bound(bytes);
  if (found == idle_.end() || found->first - bytes > bytes / 4) return {};
  device_.statistics().pooled -= static_cast<std::int64_t>(found->first);
  return idle_.extract(found);
}

Pool::Block Pool::allocate(std::size_t bytes) {
  Blocks fresh{{bytes, 0}};
  Block block = fresh.extract(fresh.begin());
  try {
    block.mapped() = driver_.allocate(bytes);
  } catch (const std::bad_alloc&) {
    release();
    block.mapped() = driver_.allocate(bytes);
  }
  return block;
}

void Pool::keep(Block block) noexcept {
  runtime::Statistics& statistics = device_.statistics();
  const std::int64_t allowance = std::max(2 * statistics.peak, kLeastAllowance);
  std::unique_lock lock(mutex_);
  // The largest go first, so that sizes which are no longer used cannot keep others out.
  while (!idle_.empty() && statistics.pooled + static_cast<std::int64_t>(block.key()) > allowance) {
    const Block largest = idle_.extract(std::prev(idle_.end()));
    statistics.pooled -= static_cast<std::int64_t>(largest.key());
    lock.unlock();
    driver_.free(largest.mapped());
    lock.lock();
  }
  statistics.pooled += static_cast<std::int64_t>(block.key());
  idle_.insert(std::move(block));
}

}  // namespace lanewise::devices::gpu
