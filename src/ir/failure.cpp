#include "ir/failure.h"

#include <array>
#include <charconv>
#include <cmath>
#include <unordered_set>

#include "ir/constant.h"
#include "support/lists.h"
#include "support/text.h"

namespace lanewise::ir {
namespace {

using Details = std::span<const std::int64_t>;

std::string describe_thread(Details position) {
  return concat("thread ", position[3], " of ", describe_program(position.first<3>()));
}

Error describe_bounds(const Site& site, Details details) {
  const std::int64_t index = details[0];
  const std::int64_t limit = details[1];
  const std::string name = site.text.empty() ? "an array" : site.text;
  const std::string place = site.axis < 0 ? name : concat("axis ", site.axis, " of ", name);
  return {ErrorKind::Bounds,
          concat("index ", index, " is out of bounds for ", place, ", which has ", limit,
                 limit == 1 ? " element" : " elements", ": ", site.writes ? "written" : "read",
                 " by ", describe_thread(details.subspan(2))),
          {},
          index < 0 ? "A negative index does not count from the end. Guard the access with an `if` "
                      "or a mask."
                    : "Guard the access with an `if` or a mask."};
}

Error describe_by_kind(const Site& site, Details details) {
  switch (site.kind) {
    case SiteKind::Bounds: return describe_bounds(site, details);
    case SiteKind::Assertion:
      return {site.text == kTakeFailure ? ErrorKind::Bounds : ErrorKind::Assertion,
              concat(site.text.empty() ? "assertion failed" : site.text, " (",
                     describe_thread(details), ")")};
    case SiteKind::PartialBarrier:
      return {
          ErrorKind::Divergence,
          concat("only ", details[0], " of the ", details[1], " threads of ",
                 describe_program(details.subspan<2, 3>()), details[0] == 1 ? " reaches" : " reach",
                 " this barrier", site.text.empty() ? "" : ": ", site.text),
          {},
          "Move the barrier out of the branch."};
    case SiteKind::DivergentMatrix:
      return {ErrorKind::Divergence,
              concat("the lanes of a SIMD group share one matrix, but ", describe_thread(details),
                     " and the rest of its group disagree about it"),
              {},
              "Compute a matrix's offset, stride and conditions from simd_group_id(), not from the "
              "lane."};
    case SiteKind::Print: break;
  }
  throw InternalError("a print is not a failure");
}

/// The shortest digits that read back as `value`, laid out as Python's `repr` does.
template <typename Float>
std::string format_float(Float value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  std::array<char, 32> buffer{};
  char* const end =
      std::to_chars(buffer.begin(), buffer.end(), std::fabs(value), std::chars_format::scientific)
          .ptr;
  const std::string scientific(buffer.begin(), end);
  const std::string sign = std::signbit(value) ? "-" : "";
  const std::size_t mark = scientific.find('e');
  const int exponent = std::stoi(scientific.substr(mark + 1));
  if (exponent < -4 || exponent >= 16) return sign + scientific;

  std::string digits = scientific.substr(0, mark);
  std::erase(digits, '.');
  if (exponent < 0) return concat(sign, "0.", std::string(-exponent - 1, '0'), digits);
  const auto whole = static_cast<std::size_t>(exponent) + 1;
  if (digits.size() <= whole) digits.resize(whole + 1, '0');
  return sign + digits.insert(whole, ".");
}

std::string format_value(Scalar type, std::int64_t word) {
  const std::uint64_t bits = wrap_bits(type, static_cast<std::uint64_t>(word));
  if (type == Scalar::Bool) return bits != 0 ? "True" : "False";
  if (is_signed(type)) return std::to_string(static_cast<std::int64_t>(bits));
  if (is_unsigned(type)) return std::to_string(bits);
  const double value = bits_to_float(type, bits);
  return byte_size(type) == 8 ? format_float(value) : format_float(static_cast<float>(value));
}

/// What decides which way an `if` goes, or how often a loop runs.
Values deciding_values(const Op& control) {
  if (control.is(Opcode::For)) return {control.start(), control.stop(), control.step()};
  return control.is(Opcode::If) ? control.operands : control.regions.front()->yields;
}

Values sources_of(const Value* value) {
  const Op* op = value->producer;
  if (op == nullptr && value->region != nullptr) op = value->region->owner;
  if (op == nullptr || op->has(kProgramWide)) return {};
  if (op->regions.empty()) return op->operands;

  const Values sources = deciding_values(*op);
  const std::span<Value* const> siblings =
      value->producer != nullptr ? std::span(op->results) : value->region->carried();
  const std::size_t position = position_in(siblings, value);
  return position < siblings.size() ? chained(sources, op->incoming(position)) : sources;
}

/// The query of a thread's own position that decides `control`, if there is one.
const Op* find_position_query(const Op& control) {
  Values pending = deciding_values(control);
  std::unordered_set<const Value*> seen;
  for (std::size_t next = 0; next < pending.size(); ++next) {
    const Value* value = pending[next];
    if (!seen.insert(value).second) continue;
    const Op* query = value->producer;
    if (query != nullptr && query->has(kPerThread) && query->has(kPure)) return query;
    const Values sources = sources_of(value);
    pending.insert(pending.end(), sources.begin(), sources.end());
  }
  return nullptr;
}

}  // namespace

Error describe_failure(const Function& function, const Site& site, Details details) {
  Error error = describe_by_kind(site, details);
  error.span = function.span(site.location);
  error.kernel = function.name;
  return error;
}

std::string format_print(const Site& site, Details details) {
  std::string line;
  std::size_t operand = 0;
  for (std::size_t at = 0; at < site.text.size(); ++at) {
    const char letter = site.text[at];
    const char next = at + 1 < site.text.size() ? site.text[at + 1] : '\0';
    if (letter == '{' && next == '}' && operand < site.types.size()) {
      line += format_value(site.types[operand], details[operand]);
      ++operand;
      ++at;
      continue;
    }
    if ((letter == '{' || letter == '}') && next == letter) ++at;
    line += letter;
  }
  return line;
}

std::string describe_program(std::span<const std::int64_t, 3> program) {
  if (program[1] == 0 && program[2] == 0) return concat("program ", program[0]);
  return concat("program (", program[0], ", ", program[1], ", ", program[2], ")");
}

std::string describe_parting(const Op& control) {
  std::string subject = "a value that differs between threads";
  const Op* query = find_position_query(control);
  if (query != nullptr && query->is(Opcode::ThreadIndex)) {
    // A pass has put this in place of whichever query the user wrote.
    subject = "the thread's position";
  } else if (query != nullptr) {
    subject = concat(info(query->opcode).mnemonic, "(",
                     query->numbers.empty() ? "" : std::to_string(query->numbers[0]), ")");
  }
  return concat("line ", control.location.line, control.is(Opcode::If) ? " tests " : " loops on ",
                subject);
}

std::string describe_parting(const Region& region) {
  for (const Region* inner = &region; inner->owner != nullptr; inner = inner->parent) {
    if (find_position_query(*inner->owner) != nullptr) return describe_parting(*inner->owner);
  }
  return region.owner != nullptr ? describe_parting(*region.owner) : "";
}

}  // namespace lanewise::ir
