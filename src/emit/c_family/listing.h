#pragma once

#include <functional>
#include <string>
#include <tuple>

#include "support/error.h"

namespace lanewise::emit::c_family {

/// What the user wrote, which the IR does not keep. It changes only names and comments. Either
/// function may be null, and gives an empty string for what it does not know.
struct Listing {
  std::function<std::string(const SourceSpan& span)> line;
  /// The variable that the expression, or the loop's index, is assigned to.
  std::function<std::string(const SourceSpan& span)> variable;

  auto fields() { return std::tie(line, variable); }
};

}  // namespace lanewise::emit::c_family
