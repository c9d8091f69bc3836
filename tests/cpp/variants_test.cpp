#include "compile/variants.h"

#include <gtest/gtest.h>

namespace lanewise::compile::variants_test {
namespace {

constexpr double kSmallLaunch = 10;
constexpr double kLargeLaunch = 1e9;

std::uint64_t claims_after(const std::vector<std::uint64_t>& compiled, std::uint64_t proved,
                           double operations = kSmallLaunch) {
  std::vector<Claims> existing;
  existing.reserve(compiled.size());
  for (const std::uint64_t word : compiled) existing.push_back({word});
  return claims_to_use(existing, {{proved}, operations}).at(0);
}

TEST(Variants, TheFirstClaimsAllThatItsLaunchProves) {
  EXPECT_EQ(claims_after({}, 0b101), 0b101);
}

TEST(Variants, ALaunchTakesTheBestThatItProves) {
  EXPECT_EQ(claims_after({0b1111, 0b0011, 0b0001}, 0b0111), 0b0011);
}

TEST(Variants, ALaunchThatProvesLessKeepsOnlyWhatItSharesWithTheLatest) {
  EXPECT_EQ(claims_after({0b011}, 0b110), 0b010);
}

TEST(Variants, OnlyALargeLaunchWithANewClaimIsWorthBetterCode) {
  EXPECT_EQ(claims_after({0b01}, 0b11, kSmallLaunch), 0b01);
  EXPECT_EQ(claims_after({0b01}, 0b11, kLargeLaunch), 0b11);
  EXPECT_EQ(claims_after({0b111, 0b001}, 0b011, kLargeLaunch), 0b001);
}

TEST(Variants, TheSeventhServesEveryLaunch) {
  EXPECT_EQ(claims_after({255, 127, 63, 31, 15, 7}, 3), 0);
  EXPECT_EQ(claims_after({255, 127, 63, 31, 15, 7, 0}, 256, kLargeLaunch), 0);
}

}  // namespace
}  // namespace lanewise::compile::variants_test
