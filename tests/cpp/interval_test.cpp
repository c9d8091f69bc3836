#include "analysis/interval.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "ir/constant.h"

namespace lanewise::analysis::interval_test {
namespace {

using ir::Opcode;
using ir::Scalar;

/// Intervals round the places where integers wrap, each with a number that it holds.
class Samples {
 public:
  std::pair<Interval, std::int64_t> next(Scalar scalar) {
    std::array<std::int64_t, 3> points{point(scalar), point(scalar), point(scalar)};
    std::ranges::sort(points);
    return {{points[0], points[2]}, points.at(random_() % 3)};
  }

 private:
  std::int64_t point(Scalar scalar) {
    constexpr std::array kPowers{0, 0, 0, 3, 6, 31, 32, 62, 63};
    const std::uint64_t near =
        (std::uint64_t{1} << kPowers.at(random_() % kPowers.size())) + random_() % 9 - 4;
    return static_cast<std::int64_t>(ir::wrap_bits(scalar, random_() % 4 == 0 ? 0 - near : near));
  }

  std::mt19937_64 random_{1};
};

TEST(Interval, HoldsWhatAnOpGivesForAnyOperandsInIt) {
  using enum Opcode;
  Samples samples;
  for (const Scalar scalar : {Scalar::Int64, Scalar::UInt64, Scalar::Int32, Scalar::UInt32}) {
    for (const Opcode opcode : {Add, Sub, Mul, FloorDiv, Mod, TruncDiv, TruncRem, Neg, Abs, Min,
                                Max, And, Or, Xor, Not, Shl, Shr}) {
      for (int round = 0; round < 3000; ++round) {
        const auto [left_range, left] = samples.next(scalar);
        const auto [right_range, right] = samples.next(scalar);
        const std::array bits{static_cast<std::uint64_t>(left), static_cast<std::uint64_t>(right)};
        const auto result = static_cast<std::int64_t>(ir::evaluate(opcode, scalar, scalar, bits));
        ASSERT_TRUE(Interval::exactly(result).within(
            result_interval(opcode, scalar, left_range, right_range)))
            << ir::info(opcode).mnemonic << ' ' << ir::mnemonic(scalar) << ' ' << left << ' '
            << right;
      }
    }
  }
}

TEST(Interval, HoldsTheFirstAndLastIndexOfALoop) {
  Samples samples;
  for (int round = 0; round < 100'000; ++round) {
    const auto [starts, start] = samples.next(Scalar::Int64);
    const auto [stops, stop] = samples.next(Scalar::Int64);
    const auto [steps, step] = samples.next(Scalar::Int64);
    const std::int64_t length = ir::range_length(start, stop, step);
    if (length == 0) continue;
    const auto last = static_cast<std::int64_t>(static_cast<std::uint64_t>(start) +
                                                static_cast<std::uint64_t>(length - 1) *
                                                    static_cast<std::uint64_t>(step));
    const Interval index =
        index_interval(starts, stops, round % 2 == 0 ? steps : Interval::exactly(step));
    ASSERT_TRUE(Interval::exactly(start).hull(Interval::exactly(last)).within(index))
        << start << ' ' << stop << ' ' << step;
  }
}

TEST(Interval, ALoopOverTilesEndsAtItsLastTile) {
  const Interval index =
      index_interval(Interval::exactly(0), Interval::exactly(100), Interval::exactly(16));
  EXPECT_EQ(index.low, 0);
  EXPECT_EQ(index.high, 96);
}

}  // namespace
}  // namespace lanewise::analysis::interval_test
