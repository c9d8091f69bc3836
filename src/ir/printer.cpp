#include "ir/printer.h"

#include <array>
#include <charconv>
#include <cmath>

#include "ir/constant.h"
#include "ir/label.h"
#include "support/text.h"

namespace lanewise::ir {
namespace {

/// Escapes quotes, backslashes and control characters as a backslash and two hex digits.
std::string quoted(const std::string& text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string out = "\"";
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < 0x20 || byte == 0x7f || character == '"' || character == '\\') {
      out += concat('\\', kDigits[byte >> 4], kDigits[byte & 15]);
    } else {
      out += character;
    }
  }
  return out + '"';
}

/// The shortest decimal that reads back exactly. A NaN keeps its bits: `nan(2143289344)`.
std::string literal(Scalar scalar, std::uint64_t bits) {
  if (is_signed(scalar)) return concat(static_cast<std::int64_t>(bits));
  if (!is_float(scalar)) return concat(bits);
  const double value = bits_to_float(scalar, bits);
  if (std::isnan(value)) return concat("nan(", bits, ')');
  std::array<char, 32> digits{};
  char* const first = digits.data();
  char* const last = first + digits.size();
  const auto written = byte_size(scalar) == 8
                           ? std::to_chars(first, last, value)
                           : std::to_chars(first, last, static_cast<float>(value));
  return {first, written.ptr};
}

class Printer {
 public:
  Printer(const Function& function, Locations locations, Names names)
      : function_(function),
        locations_(locations),
        names_(names),
        numbers_(function.value_count(), -1) {}

  std::string run() {
    write("kernel ", name(function_.name), '(');
    write_list(function_.parameters, [&](const Parameter& each) { write_parameter(each); });
    write(')');
    if (function_.math == MathMode::Strict) write(" strict");
    if (function_.is_stage) write(" stage");
    if (function_.bounds == BoundsMode::Zero) write(" bounds_zero");
    if (function_.bounds == BoundsMode::Off) write(" bounds_off");
    if (locations_ == Locations::Show && !function_.files.empty()) {
      write(" files [");
      write_list(function_.files, [&](const std::string& file) { write(quoted(file)); });
      write(']');
    }
    write_region(*function_.body, "");
    write('\n');
    return std::move(out_);
  }

 private:
  std::string name(const std::string& text) const {
    return quoted(names_ == Names::Show ? text : "");
  }

  template <typename... Parts>
  void write(const Parts&... parts) {
    (append_text(out_, parts), ...);
  }

  template <typename Items, typename WriteItem>
  void write_list(const Items& items, const WriteItem& write_item) {
    const char* separator = "";
    for (const auto& item : items) {
      write(separator);
      write_item(item);
      separator = ", ";
    }
  }

  void write_parameter(const Parameter& parameter) {
    write_definitions({parameter.value});
    write(' ', name(parameter.name));
    if (parameter.rank >= 0) write(" rank ", parameter.rank);
    if (parameter.strided) write(" strided");
    if (parameter.fits_cache) write(" fits_cache");
    if (parameter.overlap_group != 0) write(" group ", parameter.overlap_group);
    if (!parameter.overlap_shifted) write(" unshifted");
  }

  void write_definitions(const Values& values) {
    write_list(values, [&](const Value* value) {
      numbers_[value->id] = next_number_++;
      write('%', numbers_[value->id], ": ", to_string(value->type));
    });
  }

  void write_uses(const Values& values) {
    if (!values.empty()) write(' ');
    write_list(values, [&](const Value* value) {
      if (value->is_constant) {
        write(to_string(value->type), ' ', literal(value->type.scalar, value->bits));
      } else {
        write('%', numbers_[value->id]);
      }
    });
  }

  void write_op(const Op& op, const std::string& indent) {
    write(indent);
    write_definitions(op.results);
    write(op.results.empty() ? "" : " = ", info(op.opcode).mnemonic);
    write_uses(op.operands);
    if (!op.numbers.empty()) {
      write(" [");
      write_list(op.numbers, [&](std::int64_t number) { write(number); });
      write(']');
    }
    if (!op.text.empty()) write(' ', op.results.empty() ? quoted(op.text) : name(op.text));
    if (const Location at = op.location; locations_ == Locations::Show && at.line != 0) {
      write(" @", at.file, ':', at.line, ':', at.column, ':', at.end_column);
    }
    for (const Region* region : op.regions) write_region(*region, indent);
    if (const std::string_view label = label_at(function_, op.location); !label.empty()) {
      write("  // ", quoted(std::string(label)));
    }
    write('\n');
  }

  void write_region(const Region& region, const std::string& indent) {
    if (!region.arguments.empty()) {
      write(" (");
      write_definitions(region.arguments);
      write(')');
    }
    write(" {\n");
    const std::string inner = indent + "  ";
    for (const Op* op : region.ops) write_op(*op, inner);
    if (!region.yields.empty()) {
      write(inner, "yield");
      write_uses(region.yields);
      write('\n');
    }
    write(indent, '}');
  }

  const Function& function_;
  Locations locations_;
  Names names_;
  std::vector<int> numbers_;
  int next_number_ = 0;
  std::string out_;
};

}  // namespace

std::string print(const Function& function, Locations locations, Names names) {
  return Printer(function, locations, names).run();
}

}  // namespace lanewise::ir
