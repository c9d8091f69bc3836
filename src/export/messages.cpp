#include "export/messages.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "ir/failure.h"
#include "support/limits.h"
#include "support/text.h"

namespace lanewise::exporting {
namespace {

/// The words are those of every device: they are asked for with details that no text would hold,
/// and fields then take the place of those.
constexpr std::int64_t kFirstStandIn = 7'391'582'460'173'925'000;

std::string_view type_letter(ir::Scalar type) {
  ensure(!ir::is_narrow_float(type), "a narrow float is printed without being widened");
  switch (type) {
    case ir::Scalar::Bool: return ":b";
    case ir::Scalar::Float32: return ":f";
    case ir::Scalar::Float64: return ":d";
    default: return is_unsigned(type) ? ":u" : "";
  }
}

std::string with_fields(std::string_view words, std::span<const ir::Scalar> types) {
  std::string text;
  for (const char letter : words) text.append(letter == '{' || letter == '}' ? 2 : 1, letter);
  for (int detail = 0; detail < kMaxPrintedValues; ++detail) {
    const std::string stand_in = concat(kFirstStandIn + detail);
    const std::string_view letter = detail < std::ssize(types) ? type_letter(types[detail]) : "";
    for (std::size_t at = text.find(stand_in); at != std::string::npos; at = text.find(stand_in)) {
      text.replace(at, stand_in.size(), concat('{', detail, letter, '}'));
    }
  }
  return text;
}

std::string_view status_of(const Error& error) {
  if (error.kind == ErrorKind::Bounds) return "LANEWISE_OUT_OF_BOUNDS";
  return error.kind == ErrorKind::Assertion ? "LANEWISE_ASSERTION_FAILED" : "LANEWISE_DIVERGED";
}

}  // namespace

std::string describe_place(const SourceSpan& span, std::string_view kernel) {
  const std::string file = span.file.substr(span.file.rfind('/') + 1);
  return concat(span.line != 0 ? concat(file, ':', span.line, ": ") : "", "in kernel '", kernel,
                "': ");
}

Message message_of(const ir::Function& function, const ir::Site& site) {
  std::array<std::int64_t, kMaxPrintedValues> details{};
  std::iota(details.begin(), details.end(), kFirstStandIn);
  if (site.kind == ir::SiteKind::Print) {
    ir::Site of_integers = site;
    std::ranges::fill(of_integers.types, ir::Scalar::Int64);
    return {"LANEWISE_OK", with_fields(ir::format_print(of_integers, details), site.types)};
  }
  const Error error = ir::describe_failure(function, site, details);
  return {status_of(error),
          with_fields(describe_place(error.span, error.kernel) + error.what(), {})};
}

}  // namespace lanewise::exporting
