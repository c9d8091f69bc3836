#include <limits>

#include "ir/renewal.h"
#include "ir/verifier/rules.h"
#include "support/limits.h"
#include "support/text.h"

namespace lanewise::ir::verifier {
namespace {

using enum Opcode;

constexpr std::size_t kAnyNumber = std::numeric_limits<std::size_t>::max();

/// How many of each part an op has.
struct Arity {
  std::size_t operands = 0;
  std::size_t optional_operands = 0;
  std::size_t results = 1;
  std::size_t numbers = 0;
  std::size_t regions = 0;
  bool text = false;
};

Arity arity_of(const Op& op) {
  const std::size_t result_if_read =
      (op.has(kWrites) && !op.has(kAtomic)) || op.is(Prefetch) ? 0 : 1;
  switch (op.form()) {
    case Form::Query:
    case Form::Iota: return {};
    case Form::Unary:
    case Form::Convert:
    case Form::Splat:
    case Form::BlockReduction:
    case Form::Unpack:
    case Form::MaskQuery: return {.operands = 1};
    case Form::Binary:
    case Form::Compare:
    case Form::Extract:
    case Form::BlockTake:
    case Form::GatherWords:
    case Form::Permute: return {.operands = 2};
    case Form::Ternary:
    case Form::Select:
    case Form::MatrixMac: return {.operands = 3};
    case Form::Rearrange: return {.operands = 1, .numbers = op.numbers.size() | 1U};
    case Form::AlongAxis: return {.operands = 1, .numbers = 2};
    case Form::Dot: return {.operands = 3, .numbers = 3};
    case Form::AxisQuery: return {.numbers = 1};
    case Form::Array: return {.numbers = op.numbers.size() == 2 ? 2U : 1U, .text = true};
    case Form::BufferQuery: return {.operands = 1, .numbers = op.is(Size) ? 0U : 1U};
    case Form::Access:
      return {.operands = op.is(AtomicCas) || op.is(Update) ? 5U : 4U,
              .optional_operands = kMaxRank - 1,
              .results = result_if_read,
              .text = (op.has(kReads) && op.has(kWrites)) || is_renewal(op)};
    case Form::Barrier: return {.results = 0};
    case Form::Collective: return {.operands = 1};
    case Form::Exchange: return {.operands = 2};
    case Form::MatrixAccess: return {.operands = 4 - result_if_read, .results = result_if_read};
    case Form::If: return {.operands = 1, .results = kAnyNumber, .regions = 2, .text = true};
    case Form::For:
      return {.operands = 3 + op.results.size(), .results = kAnyNumber, .numbers = 1, .regions = 1};
    case Form::While: return {.operands = op.results.size(), .results = kAnyNumber, .regions = 2};
    case Form::Exit: return {.results = 0};
    case Form::Assert: return {.operands = 1, .results = 0, .text = true};
    case Form::Print: return {.optional_operands = kMaxPrintedValues, .results = 0, .text = true};
    case Form::Report: {
      const std::size_t tested = op.is(CheckIndex) ? 3 : static_cast<std::size_t>(op.is(Check));
      return {.operands = tested, .optional_operands = kAnyNumber, .results = 0, .numbers = 1};
    }
    case Form::Lanes:
    case Form::Table: return {.numbers = kAnyNumber};
    case Form::Shuffle: return {.operands = 2, .numbers = kAnyNumber};
  }
  throw InternalError("an op of no known form");
}

void require_count(std::size_t found, std::size_t wanted, const char* parts) {
  if (wanted != kAnyNumber && found != wanted) {
    throw BrokenRule(concat("the number of ", parts, " must be ", wanted, ", not ", found));
  }
}

}  // namespace

void check_arity(const Op& op) {
  const Arity arity = arity_of(op);
  if (arity.optional_operands == 0) require_count(op.operands.size(), arity.operands, "operands");
  require(op.operands.size() >= arity.operands, "it has too few operands");
  require(op.operands.size() - arity.operands <= arity.optional_operands,
          "it has too many operands");
  require_count(op.results.size(), arity.results, "results");
  require_count(op.numbers.size(), arity.numbers, "number attributes");
  require_count(op.regions.size(), arity.regions, "regions");
  require(arity.text || op.text.empty(), "it takes no text attribute");
}

}  // namespace lanewise::ir::verifier
