#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace lanewise::analysis {

/// A sum of products of symbols, which go by their numbers, with integer factors.
struct Polynomial {
  /// In ascending order. It is empty for the constant term.
  using Product = std::vector<int>;

  std::map<Product, std::int64_t> terms;
  /// False once a factor has overflowed or the terms have grown too many. It then says nothing.
  bool is_valid = true;

  static Polynomial constant(std::int64_t value);
  static Polynomial symbol(int number) { return {{{{number}, 1}}}; }

  bool is_zero() const { return is_valid && terms.empty(); }
  /// Null if it holds a symbol.
  std::optional<std::int64_t> as_constant() const;
  std::int64_t constant_term() const;

  /// The highest symbol that passes `test`, or -1.
  template <typename Test>
  int last_symbol(const Test& test) const {
    int last = -1;
    for (const auto& [product, factor] : terms) {
      for (const int number : product) {
        if (number > last && test(number)) last = number;
      }
    }
    return last;
  }
  /// What multiplies the symbol, in the terms that hold it.
  Polynomial factor_of(int number) const;

  friend auto operator<=>(const Polynomial&, const Polynomial&) = default;
};

Polynomial operator+(Polynomial sum, const Polynomial& other);
Polynomial operator*(const Polynomial& left, const Polynomial& right);
Polynomial operator-(Polynomial operand);
inline Polynomial operator-(const Polynomial& left, const Polynomial& right) {
  return left + -right;
}
inline Polynomial operator+(const Polynomial& left, std::int64_t right) {
  return left + Polynomial::constant(right);
}

}  // namespace lanewise::analysis
