// Expected values are those of Python and NumPy.
#include "ir/constant.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>

namespace lanewise::ir::constant_test {
namespace {

using enum Opcode;
using enum Scalar;

constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kGreatest = std::numeric_limits<std::int64_t>::max();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::int64_t on_integers(Opcode opcode, std::int64_t a, std::int64_t b, Scalar type = Int64) {
  const std::array operands{static_cast<std::uint64_t>(a), static_cast<std::uint64_t>(b)};
  return static_cast<std::int64_t>(evaluate(opcode, type, type, operands));
}

double on_floats(Opcode opcode, double a, double b = 0, Scalar type = Float64) {
  const std::array operands{float_to_bits(type, a), float_to_bits(type, b)};
  return bits_to_float(type, evaluate(opcode, type, type, operands));
}

std::int64_t truncated(double value, Scalar to) {
  const std::array operands{float_to_bits(Float64, value)};
  return static_cast<std::int64_t>(evaluate(Cast, Float64, to, operands));
}

TEST(Folding, FloorDivisionRoundsTowardMinusInfinity) {
  EXPECT_EQ(on_integers(FloorDiv, -7, 2), -4);
  EXPECT_EQ(on_integers(Mod, -7, 2), 1);
  EXPECT_EQ(on_integers(Mod, 7, -2), -1);
  EXPECT_EQ(on_integers(TruncDiv, -7, 2), -3);
  EXPECT_EQ(on_integers(TruncRem, -7, 2), -1);
  EXPECT_EQ(on_floats(FloorDiv, -7.5, 2), -4);
  EXPECT_EQ(on_floats(Mod, -7.5, 2), 0.5);
  EXPECT_EQ(on_floats(FloorDiv, 1, 0.1), 9);
}

TEST(Folding, NoIntegerDivisionTraps) {
  EXPECT_EQ(on_integers(FloorDiv, 5, 0), 0);
  EXPECT_EQ(on_integers(Mod, 5, 0), 0);
  EXPECT_EQ(on_integers(FloorDiv, kLeast, -1), kLeast);
  EXPECT_EQ(on_integers(Mod, kLeast, -1), 0);
}

TEST(Folding, IntegersWrapAtTheirWidth) {
  EXPECT_EQ(on_integers(Add, kGreatest, 1), kLeast);
  EXPECT_EQ(on_integers(Add, 127, 1, Int8), -128);
  EXPECT_EQ(on_integers(Sub, 0, 1, UInt32), 4'294'967'295);
  EXPECT_EQ(on_integers(Pow, 3, 5, UInt8), 243);
}

TEST(Folding, OverWideShiftsShiftEverythingOut) {
  EXPECT_EQ(on_integers(Shl, 1, 64), 0);
  EXPECT_EQ(on_integers(Shl, 1, 32, Int32), 0);
  EXPECT_EQ(on_integers(Shl, 1, -1), 0);
  EXPECT_EQ(on_integers(Shr, -5, 100), -1);
  EXPECT_EQ(on_integers(Shr, 255, 8, UInt8), 0);
}

TEST(Folding, ANanWinsMinAndMaxFromEitherSide) {
  for (const Opcode opcode : {Min, Max}) {
    EXPECT_TRUE(std::isnan(on_floats(opcode, kNan, 1)));
    EXPECT_TRUE(std::isnan(on_floats(opcode, 1, kNan)));
  }
  EXPECT_TRUE(std::signbit(on_floats(Min, 0.0, -0.0)));
  EXPECT_FALSE(std::signbit(on_floats(Max, -0.0, 0.0)));
}

TEST(Folding, FloatsRoundToNearestEvenInTheirOwnType) {
  EXPECT_EQ(on_floats(Add, 16'777'216, 1, Float32), 16'777'216);
  EXPECT_EQ(on_floats(Round, 2.5), 2);
  EXPECT_EQ(on_floats(Round, 3.5), 4);
  EXPECT_EQ(float_to_bits(Float16, 2049), 0x6800U);
  EXPECT_EQ(float_to_bits(Float16, 65520), 0x7c00U);
  EXPECT_EQ(float_to_bits(BFloat16, 257), 0x4380U);
}

TEST(Folding, AFloatCastToAnIntegerTruncatesAndSaturates) {
  EXPECT_EQ(truncated(-2.9, Int32), -2);
  EXPECT_EQ(truncated(300, UInt8), 255);
  EXPECT_EQ(truncated(-1, UInt8), 0);
  EXPECT_EQ(truncated(1e30, Int64), kGreatest);
  EXPECT_EQ(truncated(-1e30, Int64), kLeast);
  EXPECT_EQ(truncated(kNan, Int64), 0);
}

TEST(Folding, ARangeHasPythonsLength) {
  EXPECT_EQ(range_length(0, 10, 3), 4);
  EXPECT_EQ(range_length(10, 0, -3), 4);
  EXPECT_EQ(range_length(10, 0, 3), 0);
  EXPECT_EQ(range_length(0, 10, 0), 0);
  EXPECT_EQ(range_length(kLeast, kGreatest, kGreatest), 3);
}

}  // namespace
}  // namespace lanewise::ir::constant_test
