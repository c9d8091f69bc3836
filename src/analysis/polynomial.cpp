#include "analysis/polynomial.h"

#include <algorithm>
#include <iterator>

namespace lanewise::analysis {
namespace {

constexpr std::size_t kMostProducts = 48;
constexpr std::size_t kHighestDegree = 8;
/// The sum of two such factors cannot overflow.
constexpr std::int64_t kLargestFactor = std::int64_t{1} << 61;

void add_term(Polynomial& sum, const Polynomial::Product& product, std::int64_t factor) {
  const auto is_moderate = [](std::int64_t x) { return -kLargestFactor < x && x < kLargestFactor; };
  sum.is_valid &= is_moderate(factor) && product.size() <= kHighestDegree;
  if (!sum.is_valid) return;
  const auto entry = sum.terms.try_emplace(product).first;
  entry->second += factor;
  sum.is_valid = is_moderate(entry->second) && sum.terms.size() <= kMostProducts;
  if (entry->second == 0) sum.terms.erase(entry);
}

}  // namespace

Polynomial Polynomial::constant(std::int64_t value) {
  Polynomial result;
  add_term(result, {}, value);
  return result;
}

std::optional<std::int64_t> Polynomial::as_constant() const {
  if (!is_valid || terms.size() > terms.count({})) return std::nullopt;
  return constant_term();
}

std::int64_t Polynomial::constant_term() const {
  const auto found = terms.find({});
  return found != terms.end() ? found->second : 0;
}

Polynomial Polynomial::factor_of(int number) const {
  Polynomial result{.is_valid = is_valid};
  for (const auto& [product, factor] : terms) {
    const auto position = std::ranges::find(product, number);
    if (position == product.end()) continue;
    Product rest = product;
    rest.erase(rest.begin() + (position - product.begin()));
    add_term(result, rest, factor);
  }
  return result;
}

Polynomial operator+(Polynomial sum, const Polynomial& other) {
  sum.is_valid &= other.is_valid;
  for (const auto& [product, factor] : other.terms) add_term(sum, product, factor);
  return sum;
}

Polynomial operator*(const Polynomial& left, const Polynomial& right) {
  Polynomial result{.is_valid = left.is_valid && right.is_valid};
  for (const auto& [first, first_factor] : left.terms) {
    for (const auto& [second, second_factor] : right.terms) {
      Polynomial::Product product;
      std::ranges::merge(first, second, std::back_inserter(product));
      std::int64_t factor = 0;
      result.is_valid &= !__builtin_mul_overflow(first_factor, second_factor, &factor);
      add_term(result, product, factor);
    }
  }
  return result;
}

Polynomial operator-(Polynomial operand) {
  for (auto& term : operand.terms) term.second = -term.second;
  return operand;
}

}  // namespace lanewise::analysis
