#include "support/half.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace lanewise::inline support {
namespace {

std::uint16_t narrow(double value, int fraction_bits) {
  const int exponent_bits = 15 - fraction_bits;
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int infinity = ((1 << exponent_bits) - 1) << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  int magnitude = 0;
  if (std::isnan(value)) {
    magnitude = infinity | (1 << (fraction_bits - 1));
  } else if (std::isinf(value)) {
    magnitude = infinity;
  } else if (value != 0) {
    const int exponent = std::max(std::ilogb(value), 1 - bias);
    const double steps = std::nearbyint(std::ldexp(std::fabs(value), fraction_bits - exponent));
    // The implicit bit in `steps` carries into the exponent field, and so does rounding up.
    magnitude = ((exponent + bias - 1) << fraction_bits) + static_cast<int>(steps);
    magnitude = std::min(magnitude, infinity);
  }
  return static_cast<std::uint16_t>(sign | magnitude);
}

}  // namespace

float from_float16(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t shifted = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | shifted | 0x7f800000U);
  return std::bit_cast<float>(sign | shifted) * 0x1p112F;
}

float from_bfloat16(std::uint16_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
}

std::uint16_t to_float16(double value) {
  return narrow(value, 10);
}
std::uint16_t to_bfloat16(double value) {
  return narrow(value, 7);
}

}  // namespace lanewise::inline support
