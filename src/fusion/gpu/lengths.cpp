#include "fusion/gpu/lengths.h"

#include <algorithm>
#include <bit>

namespace lanewise::fusion::gpu {
namespace {

constexpr std::int64_t kLongestProved = 1 << 16;
/// Two of these multiply without overflow.
constexpr std::int64_t kLongest = std::int64_t{1} << 31;

}  // namespace

std::optional<std::int64_t> bound_of(const Size& extent) {
  if (const std::optional<std::int64_t> known = extent.constant()) {
    if (*known > kLongest) return std::nullopt;
    return std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(*known, 1)));
  }
  if (!is_at_most(extent, kLongestProved)) return std::nullopt;
  std::int64_t bound = kLongestProved;
  while (bound > 1 && is_at_most(extent, bound / 2)) bound /= 2;
  return bound;
}

std::optional<std::int64_t> bound_of(const Group& group, const Size& variable) {
  if (variable == 0) return 1;
  const std::optional<std::int64_t> capacity = group.capacity_of(variable);
  return bound_of(capacity ? Size(*capacity) : extent_of(variable));
}

std::int64_t length_of(const Size& extent) {
  return bound_of(extent).value_or(extent.constant() ? kLongest : kUnknownLength);
}

std::int64_t length_of(const Group& group, const Size& variable) {
  const std::optional<std::int64_t> bound = bound_of(group, variable);
  return bound ? *bound : length_of(extent_of(variable));
}

std::int64_t length_of(const Group& group, const Index& variables) {
  std::int64_t length = 1;
  for (const Size& variable : variables) {
    length = std::min(length * length_of(group, variable), kLongest);
  }
  return length;
}

}  // namespace lanewise::fusion::gpu
