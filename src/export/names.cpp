#include "export/names.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace lanewise::exporting {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";

constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class"
    " co_await co_return co_yield compl complex concept const const_cast consteval constexpr"
    " constinit context continue decltype default delete do double dynamic_cast else enum errno"
    " explicit export extern false float for friend goto if imaginary inline int linux long mutable"
    " namespace new noexcept noreturn not not_eq nullptr operator or or_eq private protected public"
    " register reinterpret_cast requires restrict return short signed sizeof static static_assert"
    " static_cast stderr stdin stdout struct switch template this thread_local throw true try"
    " typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile"
    " while xor xor_eq I min max ";

bool is_reserved(const std::string& name) {
  const bool looks_like_macro = name.size() > 2 && std::ranges::none_of(name, is_lower);
  return looks_like_macro || name.ends_with("_t") || name.starts_with("lanewise_") ||
         kReserved.find(concat(' ', name, ' ')) != std::string_view::npos;
}

}  // namespace

std::string identifier_from(std::string_view text) {
  std::string name;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (is_digit(letter) || is_lower(letter) || (letter >= 'A' && letter <= 'Z')) {
      name += letter;
    } else if (byte >= 0x80) {
      name += concat('x', kHexDigits[byte / 16], kHexDigits[byte % 16]);
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name;
}

std::string Names::take(std::string_view wanted) {
  std::string stem = identifier_from(wanted);
  if (stem.empty() || is_digit(stem.front())) stem.insert(0, "argument");
  std::string name = is_reserved(stem) ? stem + '_' : stem;
  for (int copy = 2; !taken_.insert(name).second; ++copy) name = concat(stem, '_', copy);
  return name;
}

std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte == 0) {
      literal += ' ';
    } else if (byte < ' ' || byte > '~') {
      literal += concat('\\', byte / 64, byte / 8 % 8, byte % 8);
    } else {
      // Two question marks could start a trigraph.
      if (letter == '"' || letter == '\\' || letter == '?') literal += '\\';
      literal += letter;
    }
  }
  return literal + '"';
}

std::string json_string(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < ' ' || letter == '"' || letter == '\\') {
      literal += concat("\\u00", kHexDigits[byte / 16], kHexDigits[byte % 16]);
    } else {
      literal += letter;
    }
  }
  return literal + '"';
}

std::string_view c_type(ir::Scalar dtype) {
  static constexpr auto kTypes = std::to_array<std::string_view>(
      {"bool", "int8_t", "int16_t", "int32_t", "int64_t", "uint8_t", "uint16_t", "uint32_t",
       "uint64_t", "lanewise_float16", "lanewise_bfloat16", "float", "double",
       "lanewise_float8_e4m3fn", "lanewise_float8_e5m2"});
  return kTypes.at(static_cast<std::size_t>(dtype));
}

}  // namespace lanewise::exporting
