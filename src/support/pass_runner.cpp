#include "support/pass_runner.h"

#include <atomic>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "support/error.h"
#include "support/text.h"

namespace lanewise::inline support {
namespace {

/// Files sort in the order of writing. A folder that cannot be written only loses the dump.
void dump(const char* folder, const PassRunner& runner, std::string_view pass) {
  static std::atomic<int> sequence = 10'000;
  std::string name(runner.subject.substr(0, 64));
  for (char& character : name) {
    if (std::isalnum(static_cast<unsigned char>(character)) == 0) character = '_';
  }
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  name += concat('.', sequence++, '.', pass, '.', runner.extension);
  std::ofstream(std::filesystem::path(folder) / name) << runner.print();
}

}  // namespace

void PassRunner::run(std::string_view pass, const std::function<void()>& body) const {
  try {
    body();
    const char* folder = std::getenv("LANEWISE_DUMP");
    if (folder != nullptr && *folder != '\0') dump(folder, *this, pass);
    if (std::getenv("LANEWISE_VERIFY") != nullptr) verify();
  } catch (const InternalError& error) {
    throw InternalError(concat("in pass ", pass, ": ", error.what()));
  }
}

}  // namespace lanewise::inline support
