#include "devices/sim/clock.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace lanewise::devices::sim::clock_test {
namespace {

TEST(Clock, AgreesWithAPlainArrayUnderRandomRaisesAndJoins) {
  constexpr std::size_t kKeys = 200;
  constexpr std::size_t kClocks = 8;
  std::mt19937_64 random(1);
  std::array<std::uint64_t, kKeys> keys{};
  for (std::size_t at = 0; at < kKeys; ++at) keys[at] = at % 2 == 0 ? at : random();
  std::array<Clock, kClocks> clocks;
  std::array<std::array<std::uint64_t, kKeys>, kClocks> expected{};

  for (int step = 0; step < 3000; ++step) {
    const std::size_t chosen = random() % kClocks;
    const std::size_t other = random() % kClocks;
    if (random() % 40 == 0) {
      clocks[chosen] = {};
      expected[chosen] = {};
    } else if (random() % 4 == 0) {
      clocks[chosen].join(clocks[other]);
      std::ranges::transform(expected[chosen], expected[other], expected[chosen].begin(),
                             std::ranges::max);
    } else {
      const std::size_t at = random() % kKeys;
      const std::uint64_t time = random() % 50;
      clocks[chosen].raise(keys[at], time);
      expected[chosen][at] = std::max(expected[chosen][at], time);
    }
    for (const std::size_t clock : {chosen, other}) {
      for (std::size_t at = 0; at < kKeys; ++at) {
        ASSERT_EQ(clocks[clock].at(keys[at]), expected[clock][at]) << "at step " << step;
      }
    }
  }
}

}  // namespace
}  // namespace lanewise::devices::sim::clock_test
