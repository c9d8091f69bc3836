// Rounding a count that is not negative to whole multiples.
#pragma once

#include <concepts>
#include <type_traits>

namespace lanewise::inline support {

template <std::integral Integer>
constexpr Integer divide_up(Integer count, std::type_identity_t<Integer> divisor) {
  return count / divisor + (count % divisor != 0 ? 1 : 0);
}

template <std::integral Integer>
constexpr Integer round_up(Integer count, std::type_identity_t<Integer> multiple) {
  return divide_up(count, multiple) * multiple;
}

}  // namespace lanewise::inline support
