#include "ir/label.h"

#include <utility>

namespace lanewise::ir {

std::string file_entry(std::string path, std::string_view label) {
  if (!label.empty()) path.append(1, '\0').append(label);
  return path;
}

std::string_view label_at(const Function& function, Location location) {
  if (location.line == 0 || std::cmp_greater_equal(location.file, function.files.size())) return {};
  const std::string_view entry = function.files[location.file];
  const std::size_t separator = entry.find('\0');
  return separator == std::string_view::npos ? std::string_view() : entry.substr(separator + 1);
}

}  // namespace lanewise::ir
