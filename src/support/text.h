// Building strings from mixed parts.
#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <string_view>

namespace lanewise::inline support {

inline void append_text(std::string& out, std::string_view part) {
  out += part;
}
inline void append_text(std::string& out, char part) {
  out += part;
}
template <std::integral Integer>
void append_text(std::string& out, Integer part) {
  out += std::to_string(part);
}

/// Joins strings, characters and integers.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string out;
  (append_text(out, parts), ...);
  return out;
}

/// What `show` makes of each item, with the separator between them.
template <typename Items, typename Show = std::identity>
std::string joined(const Items& items, std::string_view separator, const Show& show = {}) {
  std::string out;
  for (bool is_first = true; const auto& item : items) {
    out += concat(is_first ? "" : separator, std::invoke(show, item));
    is_first = false;
  }
  return out;
}

inline bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}
inline bool is_lower(char letter) {
  return letter >= 'a' && letter <= 'z';
}

}  // namespace lanewise::inline support
