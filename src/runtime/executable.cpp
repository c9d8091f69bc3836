#include "runtime/executable.h"

#include <cstdio>

#include "support/text.h"

namespace lanewise::runtime {
namespace {

void write_line(std::FILE* stream, std::string_view line) {
  const std::string whole = concat(line, '\n');
  static_cast<void>(std::fwrite(whole.data(), 1, whole.size(), stream));
}

std::atomic<Printer> current_printer = +[](std::string_view line) { write_line(stdout, line); };
std::atomic<Warner> current_warner = +[](const SourceSpan& span, std::string_view message) {
  write_line(stderr, concat(span.file, ':', span.line, ": warning: ", message));
};

}  // namespace

void print_line(std::string_view line) {
  current_printer.load()(line);
}

void warn(const SourceSpan& span, std::string_view message) {
  current_warner.load()(span, message);
}

void set_listeners(Printer printer, Warner warner) {
  current_printer = printer;
  current_warner = warner;
}

}  // namespace lanewise::runtime
