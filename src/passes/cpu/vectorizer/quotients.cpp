#include "passes/cpu/vectorizer/quotients.h"

#include <optional>
#include <unordered_map>

#include "ir/constant.h"
#include "passes/cpu/thread_arithmetic.h"

namespace lanewise::passes::cpu::vectorizer {
namespace {

using namespace ir;
using enum Opcode;

/// Shorter segments would fill too little of a vector.
constexpr std::int64_t kShortestSegment = 3;
constexpr double kUnknownSegment = 100;
constexpr std::int64_t kMaxSlope = 1 << 20;
constexpr std::size_t kMaxQuotients = 12;

class QuotientFinder {
 public:
  QuotientFinder(const Op& loop, const analysis::Facts& facts) : body_(loop.body()), facts_(facts) {
    slopes_[body_.arguments[0]] = static_cast<std::int64_t>(loop.step()->bits);
  }

  std::vector<Quotient> run() {
    walk(body_, [&](const Op& op) {
      if (!is_elementwise(op.opcode) || op.result()->type != kInt) return;
      const auto slope = result_slope(op);
      if (slope && *slope <= kMaxSlope && *slope >= -kMaxSlope) slopes_[op.result()] = *slope;
    });
    return quotients_;
  }

 private:
  std::optional<std::int64_t> slope_of(const Value* value) const {
    if (!is_defined_in(value, body_)) return 0;
    const auto known = slopes_.find(value);
    return known != slopes_.end() ? std::optional(known->second) : std::nullopt;
  }

  std::optional<std::int64_t> result_slope(const Op& op) {
    if (op.form() != Form::Binary) return std::nullopt;
    const auto left = slope_of(op.operands[0]);
    const auto right = slope_of(op.operands[1]);
    if (!left || !right) return std::nullopt;
    if (op.is(Add) || op.is(Sub)) return op.is(Add) ? *left + *right : *left - *right;
    if (*right != 0) return std::nullopt;
    if (*left == 0) return 0;
    const analysis::Interval operand = facts_.range(op.operands[1]);
    if (op.is(Mul) && op.operands[1]->is_constant && operand.fits_int32())
      return *left * operand.low;

    const std::int64_t power = op.is(Shr) || op.is(And) ? constant_divisor(op) : 0;
    const analysis::Interval divisor = power != 0 ? analysis::Interval::exactly(power) : operand;
    const bool divides = power != 0 || op.is(FloorDiv) || op.is(Mod);
    if (!divides || *left < 0 || divisor.low < 1 || !divisor.is_modest() ||
        divisor.high / *left < kShortestSegment || !facts_.range(op.operands[0]).is_modest() ||
        quotients_.size() == kMaxQuotients) {
      return std::nullopt;
    }
    quotients_.push_back({&op, takes_remainder(op), *left, power});
    return quotients_.back().is_remainder ? *left : 0;
  }

  const Region& body_;
  const analysis::Facts& facts_;
  std::unordered_map<const Value*, std::int64_t> slopes_;
  std::vector<Quotient> quotients_;
};

}  // namespace

std::vector<Quotient> find_quotients(const Op& loop, const analysis::Facts& facts) {
  return QuotientFinder(loop, facts).run();
}

double expected_segment(const std::vector<Quotient>& quotients) {
  double shortest = 1e9;
  for (const auto& [op, is_remainder, slope, power] : quotients) {
    const auto divisor = power != 0 ? power : constant_integer(op->operands[1]);
    shortest =
        std::min(shortest, divisor ? static_cast<double>(*divisor) / static_cast<double>(slope)
                                   : kUnknownSegment);
  }
  return shortest;
}

}  // namespace lanewise::passes::cpu::vectorizer
