// Users' text, made safe for any of the languages.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace lanewise::emit::c_family {

/// Hands out identifiers, each once.
class Names {
 public:
  /// As like `wish` as may be. One that could be a keyword or a macro gets a trailing underscore.
  std::string claim(std::string_view wish);
  std::string temporary();

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> repeats_;
  int temporaries_ = 0;
};

/// Printable ASCII that cannot end a `//` comment or continue it on the next line.
std::string comment_text(std::string_view text);

}  // namespace lanewise::emit::c_family
