#include "passes/common/pass.h"

#include <atomic>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "ir/printer.h"
#include "ir/verifier.h"
#include "support/text.h"

namespace lanewise::passes {
namespace {

/// Files sort in the order of writing. A folder that cannot be written only loses the dump.
void dump(const char* folder, const ir::Function& function, std::string_view stage) {
  static std::atomic<int> sequence = 10'000;
  std::string name = function.name.substr(0, 64);
  for (char& character : name) {
    if (std::isalnum(static_cast<unsigned char>(character)) == 0) character = '_';
  }
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::ofstream(std::filesystem::path(folder) / concat(name, '.', sequence++, '.', stage, ".ir"))
      << ir::print(function);
}

}  // namespace

void run_passes(std::span<const Pass> passes, ir::Function& function, Context& context) {
  const char* folder = std::getenv("LANEWISE_DUMP");
  const bool verifies = std::getenv("LANEWISE_VERIFY") != nullptr;
  for (const Pass& pass : passes) {
    try {
      pass.run(function, context);
      if (folder != nullptr && *folder != '\0') dump(folder, function, pass.name);
      if (verifies) ir::verify(function);
    } catch (const InternalError& error) {
      throw InternalError(concat("in pass ", pass.name, ": ", error.what()));
    }
  }
}

}  // namespace lanewise::passes
