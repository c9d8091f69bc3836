#include "emit/c_family/library.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <utility>
#include <vector>

#include "ir/constant.h"
#include "support/limits.h"
#include "support/multiples.h"
#include "support/text.h"

namespace lanewise::emit::c_family {
namespace {

using analysis::Interval;
using ir::Scalar;

Expression number(std::string text, Scalar type, Interval range = {}) {
  const Binding binding = text.starts_with('-') ? Binding::Unary : Binding::Atom;
  return {std::move(text), type, binding, range};
}

std::string hexadecimal(std::uint64_t bits) {
  std::array<char, 16> digits{};
  return "0x" +
         std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), bits, 16).ptr);
}

Expression unsigned_literal(HelperLibrary& library, Scalar type, std::uint64_t bits) {
  const std::string suffix = ir::byte_size(type) == 8 ? library.expand("U$long") : "u";
  const Interval range = Interval::exactly(static_cast<std::int64_t>(bits));
  return number((bits < 0x10000 ? concat(bits) : hexadecimal(bits)) + suffix, type, range);
}

Expression signed_literal(HelperLibrary& library, Scalar type, std::int64_t value) {
  const Interval range = Interval::exactly(value);
  if (type == Scalar::Int64 && range.fits_int32()) type = Scalar::Int32;
  const std::string suffix = type == Scalar::Int64 ? library.expand("$long") : "";
  // C has no negative literals, and the least integer has no positive twin.
  if (value == INT64_MIN || value == INT32_MIN) {
    return number(concat('(', value + 1, suffix, " - 1)"), type, range);
  }
  return number(concat(value, suffix), type, range);
}

template <typename Float>
std::string shortest_digits(Float value) {
  std::array<char, 32> buffer{};
  std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

Expression float_literal(HelperLibrary& library, Scalar type, std::uint64_t bits) {
  const double value = ir::bits_to_float(type, bits);
  library.type_name(type);
  if (!std::isfinite(value)) {
    const Scalar word = ir::integer_of_size(ir::byte_size(type), false);
    return call(library.helper("fromBits", {type}), {unsigned_literal(library, word, bits)}, type);
  }
  if (type == Scalar::Float64) return number(shortest_digits(value), type);
  return number(shortest_digits(static_cast<float>(value)) + 'f', type);
}

std::string_view take_word(std::string_view& rest) {
  const auto is_part = [](char letter) { return std::isalnum(static_cast<unsigned char>(letter)); };
  const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, is_part));
  rest.remove_prefix(word.size());
  return word;
}

Scalar unsigned_like(Scalar type) {
  return ir::integer_of_size(ir::byte_size(type), false);
}

/// The words of the rows that would serve, the best first.
std::vector<std::string> row_words(std::string_view word, Scalar type) {
  std::vector<std::string> words{concat(word, '.', ir::mnemonic(type))};
  if (ir::is_float(type))
    words.push_back(concat(word, ir::is_narrow_float(type) ? ".narrow" : ".float"));
  if (ir::byte_size(type) == 8) words.push_back(concat(word, ".wide"));
  if (ir::is_signed(type)) words.push_back(concat(word, ".signed"));
  words.emplace_back(word);
  return words;
}

template <typename Row>
const Row* find_row(const dialects::Dialect& dialect,
                    std::span<const Row> dialects::Dialect::* table, std::string_view word,
                    Scalar type) {
  for (const std::string& wanted : row_words(word, type)) {
    for (const dialects::Dialect* level = &dialect; level != nullptr; level = level->base) {
      const auto found = std::ranges::find(level->*table, wanted, &Row::word);
      if (found != (level->*table).end()) return &*found;
    }
  }
  return nullptr;
}

}  // namespace

HelperLibrary::HelperLibrary(const GpuTarget& target, const MathFunctions& math, int threads,
                             Scalar exchange_word)
    : target_(target),
      dialect_(dialects::dialect_of(target.language)),
      math_(math),
      threads_(threads),
      exchange_word_(exchange_word) {}

bool HelperLibrary::spells(std::string_view word) const {
  const dialects::Spelling* row =
      find_row(dialect_, &dialects::Dialect::spellings, word, Scalar::Int32);
  return row != nullptr && !row->text.empty();
}

std::string HelperLibrary::type_name(Scalar type) {
  uses_doubles_ |= type == Scalar::Float64;
  return spell(ir::mnemonic(type), {});
}

std::string HelperLibrary::spell(std::string_view word, const Use& use) {
  if (word == "name") return current_name_;
  if (word == "T") return type_name(use.type);
  if (word == "t") return std::string(ir::mnemonic(use.type));
  if (word == "F") return type_name(use.from);
  if (word == "f") return std::string(ir::mnemonic(use.from));
  if (word == "N") return concat(ir::bit_size(use.type));
  if (word == "U") return type_name(unsigned_like(use.type));
  if (word == "A") return type_name(ir::byte_size(use.type) == 8 ? Scalar::UInt64 : Scalar::UInt32);
  if (word == "least") return literal(*this, use.type, ir::least_bits(use.type)).text;
  if (word == "greatest") return literal(*this, use.type, ir::greatest_bits(use.type)).text;
  if (word == "op") return std::string(use.op);
  if (word == "native") {
    return spell(concat("atomic", static_cast<char>(std::toupper(use.op[0])), use.op.substr(1)),
                 use);
  }
  if (word == "space") return use.space == Space::Global ? "global" : "shared";
  if (word == "in") return spell(spell("space", use), use);
  if (word == "index" || word == "axisNumber") return concat(use.index);
  if (word == "axis") return concat("xyz"[use.index]);
  if (word == "threads") return concat(threads_);
  if (word == "groups") return concat(divide_up(threads_, kSimdGroupSize));
  if (word == "W") return type_name(exchange_word_);
  const dialects::Spelling* row = find_row(dialect_, &dialects::Dialect::spellings, word, use.type);
  return row != nullptr ? expand(row->text, use) : "";
}

std::string HelperLibrary::expand_call(std::string_view& rest, const Use& use) {
  const bool is_indirect = rest.starts_with('$');
  if (is_indirect) rest.remove_prefix(1);
  const std::string word = is_indirect ? spell(take_word(rest), use) : std::string(take_word(rest));
  Use wanted = use;
  if (rest.starts_with(':')) {
    rest.remove_prefix(1);
    const std::string_view type = take_word(rest);
    wanted.type = unsigned_like(use.type);
    for (int code = 0; code < ir::kScalarCount; ++code) {
      if (ir::mnemonic(static_cast<Scalar>(code)) == type) wanted.type = static_cast<Scalar>(code);
    }
  }
  return helper(word, wanted);
}

std::string HelperLibrary::expand(std::string_view text, const Use& use) {
  std::string out;
  while (!text.empty()) {
    const char letter = text.front();
    text.remove_prefix(1);
    if (letter == '$') {
      out += spell(take_word(text), use);
    } else if (letter == '@') {
      out += expand_call(text, use);
    } else {
      out += letter;
    }
  }
  return out;
}

std::string HelperLibrary::helper(std::string_view word, const Use& use) {
  const dialects::Helper* row = find_row(dialect_, &dialects::Dialect::helpers, word, use.type);
  ensure(row != nullptr, "a dialect lacks a helper");
  std::string name = "lw_" + expand(row->name, use);
  if (is_defined(name)) return name;
  const std::string caller = std::exchange(current_name_, name);
  // The text begins on the line after its opening quote.
  define(name, expand(row->text.substr(1), use) + '\n');
  current_name_ = caller;
  return name;
}

void HelperLibrary::define(const std::string& name, const std::string& text) {
  names_.insert(name);
  definitions_ += text + '\n';
}

Expression literal(HelperLibrary& library, Scalar type, std::uint64_t bits) {
  if (type == Scalar::Bool) return number(bits != 0 ? "true" : "false", type, {0, 1});
  if (ir::is_signed(type)) return signed_literal(library, type, static_cast<std::int64_t>(bits));
  if (ir::is_narrow_float(type)) return number(hexadecimal(bits), type);
  if (ir::is_float(type)) return float_literal(library, type, bits);
  Expression result = unsigned_literal(library, type, bits);
  // Narrow integers compute as `int`, and an unsigned literal would change that.
  if (ir::byte_size(type) < 4) result.text = concat(bits);
  return result;
}

Expression c_cast(HelperLibrary& library, const Expression& operand, Scalar type) {
  if (operand.type == type) return operand;
  Expression result = prefix(concat('(', library.type_name(type), ')'), operand, type);
  const Interval whole = Interval::of(type);
  result.range = !ir::is_float(operand.type) && operand.range.within(whole) ? operand.range : whole;
  return result;
}

}  // namespace lanewise::emit::c_family
