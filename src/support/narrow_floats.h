// The floats of 8 and 16 bits, and their conversions on the host.
#pragma once

#include <cstdint>

namespace lanewise::inline support {

struct FloatFormat {
  int exponent_bits = 0;
  int fraction_bits = 0;
  /// If not, only the last magnitude is a NaN, and stands for whatever is too large.
  bool has_infinity = true;

  constexpr int bits() const { return 1 + exponent_bits + fraction_bits; }
  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr int sign_bit() const { return 1 << (bits() - 1); }
  /// The least magnitude that is not finite.
  constexpr int overflow() const { return sign_bit() - (has_infinity ? 1 << fraction_bits : 1); }
  constexpr int nan() const { return overflow() | 1 << (fraction_bits - 1); }

  float decode(std::uint32_t stored) const;
  /// It rounds once, to nearest even.
  std::uint32_t encode(double value) const;
};

}  // namespace lanewise::inline support
