#include "support/narrow_floats.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace lanewise::inline support {

float FloatFormat::decode(std::uint32_t stored) const {
  const std::uint32_t magnitude = stored & (sign_bit() - 1);
  const std::uint32_t word = (stored & sign_bit()) << (32 - bits()) | magnitude
                                                                          << (23 - fraction_bits);
  if (static_cast<int>(magnitude) >= overflow()) return std::bit_cast<float>(word | 0x7f800000U);
  return std::bit_cast<float>(word) * std::bit_cast<float>((2 * 127 - bias()) << 23);
}

std::uint32_t FloatFormat::encode(double value) const {
  int magnitude = 0;
  if (!std::isfinite(value)) {
    magnitude = std::isnan(value) ? nan() : overflow();
  } else if (value != 0) {
    const int exponent = std::max(std::ilogb(value), 1 - bias());
    const double steps = std::nearbyint(std::ldexp(std::fabs(value), fraction_bits - exponent));
    // The implicit bit in `steps` carries into the exponent field, and so does rounding up.
    magnitude = ((exponent + bias() - 1) << fraction_bits) + static_cast<int>(steps);
    magnitude = std::min(magnitude, overflow());
  }
  return (std::signbit(value) ? sign_bit() : 0) | magnitude;
}

}  // namespace lanewise::inline support
