// A list made of another's items.
#pragma once

#include <functional>
#include <type_traits>
#include <vector>

namespace lanewise::inline support {

/// What `convert` makes of each item, in order. It may be a pointer to a member.
template <typename Items, typename Convert>
auto mapped(const Items& items, const Convert& convert) {
  std::vector<std::decay_t<decltype(std::invoke(convert, *std::begin(items)))>> made;
  made.reserve(std::size(items));
  for (const auto& item : items) made.push_back(std::invoke(convert, item));
  return made;
}

}  // namespace lanewise::inline support
