// Building strings from mixed parts.
#pragma once

#include <concepts>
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

}  // namespace lanewise::inline support
