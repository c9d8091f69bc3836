#include "ir/parser.h"

#include <cerrno>
#include <charconv>
#include <clocale>
#include <cmath>
#include <optional>
#include <unordered_map>
#include <utility>

#include "ir/constant.h"
#include "ir/scanner.h"
#include "ir/verifier.h"
#include "support/limits.h"
#include "support/text.h"

#ifdef __APPLE__
#include <xlocale.h>
#endif

namespace lanewise::ir {
namespace {

/// The parser, the verifier and every pass recurse once for each level.
constexpr int kMaxRegionDepth = 256;

/// Nothing unless the whole of `text` is a number that the type holds.
template <typename Number, typename... Base>
std::optional<Number> to_number(std::string_view text, Base... base) {
  Number number{};
  const char* const first = text.data();
  const char* const last = first + text.size();
  const auto [end, error] = std::from_chars(first, last, number, base...);
  if (error != std::errc{} || end != last) return std::nullopt;
  return number;
}

/// The same by `strtod_l` or `strtof_l`, since Apple's C++ library has no `from_chars` for floats.
template <typename Convert>
std::optional<double> to_real(std::string_view text, Convert convert) {
  if (text.empty() || text.front() == '+' || text.find_first_of("xX") != std::string_view::npos) {
    return std::nullopt;
  }
  static auto* const plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string whole(text);
  char* end = nullptr;
  errno = 0;
  const double value = convert(whole.c_str(), &end, plain);
  const bool is_lost = errno == ERANGE && (value == 0 || std::isinf(value));
  if (is_lost || end != whole.c_str() + whole.size()) return std::nullopt;
  return value;
}

std::optional<Scalar> find_scalar(std::string_view name) {
  for (int code = 0; code < kScalarCount; ++code) {
    if (mnemonic(static_cast<Scalar>(code)) == name) return static_cast<Scalar>(code);
  }
  return std::nullopt;
}

std::optional<std::uint64_t> literal_bits(Scalar scalar, std::string_view text) {
  if (is_float(scalar)) {
    // Going through a double would round an f32 twice.
    const auto value =
        scalar == Scalar::Float32 ? to_real(text, strtof_l) : to_real(text, strtod_l);
    if (!value) return std::nullopt;
    return float_to_bits(scalar, *value);
  }
  const auto bits = is_signed(scalar) ? std::optional<std::uint64_t>(to_number<std::int64_t>(text))
                                      : to_number<std::uint64_t>(text);
  if (!bits || wrap_bits(scalar, *bits) != *bits) return std::nullopt;
  return bits;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : scanner_(text) {}

  Function run() {
    scanner_.skip_blank_lines();
    const std::size_t header = scanner_.position();
    read_header();
    read_body(function_.body, 0);
    scanner_.skip_blank_lines();
    if (!scanner_.at_end()) scanner_.fail_expecting("the end of the input");
    try {
      verify(function_);
    } catch (const InvalidFunction& fault) {
      scanner_.fail_at(fault.op != nullptr ? positions_.at(fault.op) : header, fault.what());
    }
    return std::move(function_);
  }

 private:
  /// A value that has been read, and is not yet in scope.
  struct Definition {
    std::string_view name;
    std::size_t position;
    Type type;
  };

  /// One or more items with commas between them. A line may break after a comma.
  template <typename ReadItem>
  void read_list(const ReadItem& read_item) {
    read_item();
    while (scanner_.accept(",")) {
      scanner_.skip_blank_lines();
      read_item();
    }
  }

  /// A list, perhaps empty, between two brackets.
  template <typename ReadItem>
  void read_list(std::string_view open, std::string_view close, const ReadItem& read_item) {
    scanner_.expect(open);
    scanner_.skip_blank_lines();
    if (!scanner_.at(close)) read_list(read_item);
    scanner_.skip_blank_lines();
    scanner_.expect(close);
  }

  template <typename Integer>
  Integer read_integer() {
    const auto number = to_number<Integer>(scanner_.token());
    if (!number) scanner_.fail_expecting(concat("an integer of ", 8 * sizeof(Integer), " bits"));
    scanner_.advance();
    return *number;
  }

  std::string read_text() {
    if (!scanner_.at_text()) scanner_.fail_expecting("a quoted text");
    const std::string_view escaped = scanner_.token().substr(1, scanner_.token().size() - 2);
    std::string text;
    for (std::size_t at = 0; at < escaped.size(); ++at) {
      if (escaped[at] != '\\') {
        text += escaped[at];
        continue;
      }
      const std::string_view digits = escaped.substr(at + 1, 2);
      const auto byte = to_number<std::uint8_t>(digits, 16);
      if (digits.size() != 2 || !byte) scanner_.fail("two hex digits must follow a backslash");
      text += static_cast<char>(*byte);
      at += 2;
    }
    scanner_.advance();
    return text;
  }

  Scalar read_element_type() {
    scanner_.expect("<");
    const auto scalar = find_scalar(scanner_.token());
    if (!scalar) scanner_.fail_expecting("an element type");
    scanner_.advance();
    scanner_.expect(">");
    return *scalar;
  }

  Type read_type() {
    if (scanner_.accept("buffer")) return Type::buffer(read_element_type());
    if (scanner_.accept("matrix")) return Type::matrix(read_element_type());
    const std::string_view word = scanner_.token();
    const std::size_t times = word.find('x');
    const auto scalar = find_scalar(word.substr(0, times));
    const auto lanes = times == std::string_view::npos ? 1 : to_number<int>(word.substr(times + 1));
    if (!scalar || !lanes) scanner_.fail_expecting("a type");
    if (*lanes < 1 || *lanes > kMaxBlockLength) {
      scanner_.fail(concat("a vector has 1 to ", kMaxBlockLength, " lanes"));
    }
    scanner_.advance();
    return Type::of(*scalar, *lanes);
  }

  Value* read_constant() {
    const Type type = read_type();
    const std::size_t position = scanner_.position();
    auto bits = literal_bits(type.scalar, scanner_.token());
    if (!bits) scanner_.fail_expecting(concat("a number that ", mnemonic(type.scalar), " holds"));
    const bool is_nan = scanner_.at("nan");
    scanner_.advance();
    if (is_nan && scanner_.accept("(")) {
      bits = read_integer<std::uint64_t>();
      if (wrap_bits(type.scalar, *bits) != *bits ||
          !std::isnan(bits_to_float(type.scalar, *bits))) {
        scanner_.fail_at(position, "these are not the bits of a NaN");
      }
      scanner_.expect(")");
    }
    return function_.constant(type, *bits);
  }

  std::string_view read_name() {
    scanner_.expect("%");
    if (!scanner_.at_word()) scanner_.fail_expecting("a value's name");
    const std::string_view name = scanner_.token();
    scanner_.advance();
    return name;
  }

  Value* read_use() {
    if (!scanner_.at("%")) return read_constant();
    const std::size_t position = scanner_.position();
    const std::string_view name = read_name();
    const auto found = scope_.find(name);
    if (found == scope_.end()) scanner_.fail_at(position, concat('%', name, " is not in scope"));
    return found->second;
  }

  Values read_uses() {
    Values values;
    if (scanner_.at("%") || scanner_.at_word()) read_list([&] { values.push_back(read_use()); });
    return values;
  }

  Definition read_definition() {
    const std::size_t position = scanner_.position();
    const std::string_view name = read_name();
    scanner_.expect(":");
    return {name, position, read_type()};
  }

  Value* define(const Definition& definition, Region* region) {
    Value* value = function_.new_value(definition.type, region);
    if (!scope_.emplace(definition.name, value).second) {
      scanner_.fail_at(definition.position, concat('%', definition.name, " is already defined"));
    }
    names_.push_back(definition.name);
    return value;
  }

  void read_parameter() {
    Parameter parameter;
    parameter.value = define(read_definition(), nullptr);
    parameter.name = read_text();
    if (scanner_.accept("rank")) parameter.rank = read_integer<int>();
    parameter.strided = scanner_.accept("strided");
    parameter.fits_cache = scanner_.accept("fits_cache");
    if (scanner_.accept("group")) parameter.overlap_group = read_integer<int>();
    parameter.overlap_shifted = !scanner_.accept("unshifted");
    function_.parameters.push_back(std::move(parameter));
  }

  void read_header() {
    scanner_.expect("kernel");
    function_.name = read_text();
    read_list("(", ")", [&] { read_parameter(); });
    if (scanner_.accept("strict")) function_.math = MathMode::Strict;
    function_.is_stage = scanner_.accept("stage");
    if (scanner_.accept("bounds_zero")) {
      function_.bounds = BoundsMode::Zero;
    } else if (scanner_.accept("bounds_off")) {
      function_.bounds = BoundsMode::Off;
    }
    if (scanner_.accept("files")) {
      read_list("[", "]", [&] { function_.files.push_back(read_text()); });
    }
  }

  Location read_location() {
    Location location;
    location.file = read_integer<std::int32_t>();
    for (std::int32_t* field : {&location.line, &location.column, &location.end_column}) {
      scanner_.expect(":");
      *field = read_integer<std::int32_t>();
    }
    return location;
  }

  void read_op(Region* region, int depth) {
    std::vector<Definition> results;
    if (scanner_.at("%")) {
      read_list([&] { results.push_back(read_definition()); });
      scanner_.expect("=");
    }
    const auto opcode = find_opcode(scanner_.token());
    if (!opcode) scanner_.fail_expecting("an op");
    Op* op = function_.new_op(*opcode, {});
    positions_.emplace(op, scanner_.position());
    scanner_.advance();

    op->operands = read_uses();
    if (scanner_.at("[")) {
      read_list("[", "]", [&] { op->numbers.push_back(read_integer<std::int64_t>()); });
    }
    if (scanner_.at_text()) op->text = read_text();
    if (scanner_.accept("@")) op->location = read_location();
    while (scanner_.at("(") || scanner_.at("{")) {
      read_region(function_.new_region(op, region), depth + 1);
    }
    if (!scanner_.at("\n") && !scanner_.at("}")) scanner_.fail_expecting("the end of the line");

    for (const Definition& result : results) {
      op->results.push_back(define(result, region));
      op->results.back()->producer = op;
    }
    region->ops.push_back(op);
  }

  void read_region(Region* region, int depth) {
    if (depth > kMaxRegionDepth) {
      scanner_.fail(concat("regions are nested more than ", kMaxRegionDepth, " deep"));
    }
    const std::size_t outer_names = names_.size();
    if (scanner_.at("(")) {
      read_list("(", ")", [&] { region->arguments.push_back(define(read_definition(), region)); });
    }
    read_body(region, depth);
    for (; names_.size() > outer_names; names_.pop_back()) scope_.erase(names_.back());
  }

  void read_body(Region* region, int depth) {
    scanner_.expect("{");
    scanner_.skip_blank_lines();
    while (!scanner_.at("}") && !scanner_.at("yield") && !scanner_.at_end()) {
      read_op(region, depth);
      scanner_.skip_blank_lines();
    }
    if (scanner_.accept("yield")) region->yields = read_uses();
    scanner_.skip_blank_lines();
    scanner_.expect("}");
  }

  Scanner scanner_;
  Function function_{""};
  std::unordered_map<std::string_view, Value*> scope_;
  std::vector<std::string_view> names_;  ///< Those in `scope_`, outermost first.
  std::unordered_map<const Op*, std::size_t> positions_;
};

}  // namespace

Function parse(std::string_view text) {
  return Parser(text).run();
}

}  // namespace lanewise::ir
