#include "schedules/machine.h"

#include <unistd.h>

#include <algorithm>
#include <bit>

#include "support/gpu_target.h"

namespace lanewise::schedules {
namespace {

/// A second level that is larger than this is shared among cores.
constexpr std::int64_t kLargestSecondCache = 2 << 20;
constexpr std::int64_t kSmallestSecondCache = 256 << 10;

/// Larger programs would leave a GPU's cores room for too few at once.
constexpr int kMostThreads = 256;
constexpr std::int64_t kMostSharedBytes = 48 << 10;
/// A tensor's pointer, offset and size, and its share of the scalars.
constexpr int kArgumentBytesOfTensor = 32;
/// The emitter's own arguments, and a few temporaries that are found after grouping.
constexpr int kReservedBuffers = 7;

Machine with_host_caches() {
  Machine machine;
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const std::int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) {
    machine.first_cache_bytes = bytes;
  }
  if (const std::int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) {
    machine.second_cache_bytes = std::clamp(bytes, kSmallestSecondCache, kLargestSecondCache);
  }
#endif
  return machine;
}

}  // namespace

Machine Machine::of_host(const Target& target) {
  static const Machine host = with_host_caches();
  Machine machine = of(target);
  machine.first_cache_bytes = host.first_cache_bytes;
  machine.second_cache_bytes = host.second_cache_bytes;
  return machine;
}

Machine Machine::of_gpu(const GpuTarget& target) {
  const int threads = std::min({kMostThreads, target.max_threads, target.max_block[0]});
  const int buffers =
      std::min(target.max_buffers, target.max_argument_bytes / kArgumentBytesOfTensor);
  return {.gpu = GpuMachine{
              .threads = static_cast<int>(std::bit_floor(static_cast<unsigned>(threads))),
              .shared_bytes = std::min(kMostSharedBytes, target.max_shared_bytes),
              .tensors = buffers - kReservedBuffers,
              .has_matrices = target.has_matrices,
              .has_float64 = target.has_float64,
          }};
}

}  // namespace lanewise::schedules
