#include "analysis/polynomial_bounds.h"

#include <utility>

namespace lanewise::analysis {

using enum ir::Opcode;
using Bound = PolynomialBounds::Bound;

bool ProofContext::test(const Polynomial& not_negative, bool is_needed) {
  if (const auto constant = not_negative.as_constant()) return *constant >= 0;
  if (!not_negative.is_valid) return false;
  const auto [entry, is_new] = tests.try_emplace(not_negative);
  if (is_new) entry->second.passed = values.is_natural(not_negative);
  entry->second.is_needed |= is_needed;
  return entry->second.passed;
}

PolynomialBounds::PolynomialBounds(ProofContext& context, const Conditions& conditions)
    : context_(context), signs_(this), keeps_([&context](int number) {
        return context.indices.symbol(number).follows_from_launch;
      }) {
  for (const auto& [not_negative, proviso, room] : conditions) {
    if (!is_natural(proviso) || !context.test(room)) continue;
    known_.push_back(not_negative);
    limits_.clear();
  }
}

PolynomialBounds::PolynomialBounds(PolynomialBounds& signs, Keeps keeps)
    : context_(signs.context_), signs_(&signs), keeps_(std::move(keeps)), known_(signs.known_) {}

int PolynomialBounds::last_to_go(const Polynomial& polynomial) const {
  return polynomial.last_symbol([&](int number) { return !keeps_(number); });
}

bool PolynomialBounds::is_natural(const Bound& polynomial, bool is_needed) {
  const Bound least = polynomial ? signs_->lower(*polynomial) : std::nullopt;
  return least && context_.test(*least, is_needed);
}

Bound PolynomialBounds::tighter(const Bound& first, const Bound& second) {
  if (!first || !second) return first ? first : second;
  return is_natural(*first - *second + -1, false) ? second : first;
}

Bound PolynomialBounds::lower(const Polynomial& polynomial) {
  const Bound negated = upper(-polynomial);
  return negated ? Bound(-*negated) : std::nullopt;
}

Bound PolynomialBounds::upper(const Polynomial& polynomial) {
  if (!polynomial.is_valid) return {};
  const int last = last_to_go(polynomial);
  if (last < 0) return polynomial;
  if (--context_.steps < 0) return {};

  Bound best;
  for (const Polynomial& condition : known_) {
    if (last_to_go(condition) != last) continue;
    Polynomial sum = polynomial + condition;
    if (sum.is_valid && last_to_go(sum) < 0) best = tighter(best, std::move(sum));
  }
  const Polynomial factor = polynomial.factor_of(last);
  if (!factor.factor_of(last).is_zero()) return best;
  const int sign = is_natural(factor) ? 1 : is_natural(-factor) ? -1 : 0;
  const Bound end = sign != 0 ? limit(last, sign) : std::nullopt;
  if (!end) return best;
  const Polynomial change = *end * Polynomial::constant(sign) - Polynomial::symbol(last);
  return tighter(best, upper(polynomial + factor * change));
}

Bound PolynomialBounds::limit(int number, int sign) {
  // While it is being found it counts as unknown, which ends any cycle.
  const auto [entry, is_new] = limits_.try_emplace({number, sign});
  if (!is_new) return entry->second;
  const Symbol& symbol = context_.indices.symbol(number);
  Bound best;
  for (const Polynomial& condition : known_) {
    const std::int64_t factor = condition.factor_of(number).as_constant().value_or(0);
    if (last_to_go(condition) != number || factor * sign >= 0) continue;
    const Bound rest = upper(condition - Polynomial::symbol(number) * Polynomial::constant(factor));
    if (!rest) continue;
    const Polynomial divisor = Polynomial::constant(-factor * sign);
    best = tighter(best, context_.indices.apply(FloorDiv, *rest, divisor));
  }
  for (const Polynomial& end : sign > 0 ? symbol.at_most : symbol.at_least) {
    best = tighter(best, upper(sign > 0 ? end : -end));
  }
  if (symbol.kind == Symbol::Kind::Function) best = tighter(best, limit_of_function(symbol, sign));
  return entry->second = best;
}

bool PolynomialBounds::rounds_down(const Symbol& division) {
  const bool floors = division.opcode == FloorDiv || division.opcode == Mod;
  return is_natural(division.arguments[1] + -1) && (floors || is_natural(division.arguments[0]));
}

Bound PolynomialBounds::limit_of_function(const Symbol& symbol, int sign) {
  const Polynomial& left = symbol.arguments.front();
  const Polynomial& right = symbol.arguments.back();
  const auto provided = [](bool holds, std::int64_t least) {
    return holds ? Bound(Polynomial::constant(-least)) : std::nullopt;
  };
  switch (symbol.opcode) {
    case FloorDiv:
    case TruncDiv: {
      if (!rounds_down(symbol)) return {};
      if (sign < 0) return provided(is_natural(left), 0);
      const Bound most = upper(left);
      if (!most || last_to_go(right) >= 0) return {};
      return context_.indices.apply(FloorDiv, *most, right);
    }
    case Mod:
    case TruncRem:
      if (!rounds_down(symbol)) return {};
      return sign > 0 ? upper(right + -1) : Polynomial{};
    case Shl: return provided(sign < 0 && is_natural(right) && is_natural(-right + 62), 1);
    case Shr: return !is_natural(left) ? std::nullopt : sign > 0 ? upper(left) : Polynomial{};
    case Min: return provided(sign < 0 && is_natural(left) && is_natural(right), 0);
    case Cast: {
      const bool fits = is_natural(left) && is_natural(-left + Interval::of(symbol.scalar).high);
      return fits ? upper(sign > 0 ? left : -left) : std::nullopt;
    }
    default: return {};
  }
}

}  // namespace lanewise::analysis
