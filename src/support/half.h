// Float16 and BFloat16 on the host. Narrowing rounds once, to nearest even.
#pragma once

#include <cstdint>

namespace lanewise::inline support {

float from_float16(std::uint16_t bits);
float from_bfloat16(std::uint16_t bits);
std::uint16_t to_float16(double value);
std::uint16_t to_bfloat16(double value);

}  // namespace lanewise::inline support
