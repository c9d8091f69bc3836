// Lists made of others' items.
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

/// `first`, followed by the items of `second`.
template <typename Item, typename Items = std::initializer_list<Item>>
std::vector<Item> chained(std::vector<Item> first, const Items& second) {
  first.insert(first.end(), std::begin(second), std::end(second));
  return first;
}

}  // namespace lanewise::inline support
