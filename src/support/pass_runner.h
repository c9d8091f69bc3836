// What happens around each pass, whichever form of code it works on.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace lanewise::inline support {

struct PassRunner {
  std::string_view subject;    ///< The name of the function that is being compiled.
  std::string_view extension;  ///< Of its dumps.
  std::function<std::string()> print;
  std::function<void()> verify;

  /// Calls `body`. Then, with `LANEWISE_DUMP` set to a folder, writes the code there, and with
  /// `LANEWISE_VERIFY` set, verifies it. An `InternalError` gains the pass's name.
  void run(std::string_view pass, const std::function<void()>& body) const;
};

}  // namespace lanewise::inline support
