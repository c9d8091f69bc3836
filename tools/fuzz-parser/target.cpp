// A libFuzzer target: any text is either refused with a Compile error, or prints as text that reads
// back and prints the same.
#include <cstddef>
#include <cstdint>
#include <optional>

#include "ir/parser.h"
#include "ir/printer.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace lanewise;
  std::optional<ir::Function> function;
  try {
    function = ir::parse({reinterpret_cast<const char*>(data), size});
  } catch (const Error& error) {
    ensure(error.kind == ErrorKind::Compile && error.span.line > 0, "a refusal lacks its line");
    return 0;
  }
  const std::string text = ir::print(*function);
  ensure(ir::print(ir::parse(text)) == text, "the text form does not round-trip");
  return 0;
}
