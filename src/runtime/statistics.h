// What a device counts, for `Device.stats()`.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace lanewise::runtime {

/// All but `launches` are in bytes.
struct Statistics {
  std::array<std::int64_t, 6> now() const { return {live, peak, pooled, launches, sent, fetched}; }
  /// Counts memory that a buffer has taken.
  void hold(std::int64_t bytes) {
    const std::int64_t held = live += bytes;
    std::int64_t most = peak;
    while (held > most && !peak.compare_exchange_weak(most, held)) continue;
  }

  std::atomic<std::int64_t> live = 0;
  std::atomic<std::int64_t> peak = 0;
  std::atomic<std::int64_t> pooled = 0;
  std::atomic<std::int64_t> launches = 0;
  std::atomic<std::int64_t> sent = 0;
  std::atomic<std::int64_t> fetched = 0;
};

}  // namespace lanewise::runtime
