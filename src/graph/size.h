// Symbolic integers: the sizes of axes, and the indices into them.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lanewise::graph {

struct Atom;

/// A polynomial over atoms, in a normal form, so that `(start + 4) - start` is the constant 4.
/// `==` compares forms and not values: `GraphBuilder::decide` compares values.
class Size {
 public:
  struct Monomial {
    std::vector<std::shared_ptr<const Atom>> factors;  ///< Sorted, and never empty.
    std::int64_t coefficient = 1;
  };

  Size(std::int64_t value = 0) : offset_(value) {}  // NOLINT(google-explicit-constructor)
  /// A number that is known at launch, or a chunk's start. `id` is its place in `SymbolValues`.
  static Size symbol(int id, bool may_be_negative);
  /// An index that runs from 0 up to `extent`.
  static Size variable(int id, const Size& extent);
  static Size of(std::shared_ptr<const Atom> atom);
  static Size of(Monomial monomial);

  std::optional<std::int64_t> constant() const;
  std::int64_t offset() const { return offset_; }
  const std::vector<Monomial>& monomials() const { return monomials_; }
  /// Null unless this is one atom and nothing more.
  const Atom* atom() const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  friend std::strong_ordering operator<=>(const Size& a, const Size& b);
  friend bool operator==(const Size& a, const Size& b) { return (a <=> b) == 0; }

 private:
  std::vector<Monomial> monomials_;
  std::int64_t offset_;
};

struct Atom {
  enum class Kind : std::uint8_t { Symbol, Variable, FloorDiv, Mod, Min, Max };
  Kind kind = Kind::Symbol;
  int id = 0;  ///< Of a symbol or a variable.
  bool may_be_negative = false;
  Size left;  ///< A variable's extent, or the first operand.
  Size right;

  bool is_leaf() const { return kind == Kind::Symbol || kind == Kind::Variable; }
};

using Shape = std::vector<Size>;
using Index = std::vector<Size>;  ///< One coordinate for each axis.
using SymbolValues = std::vector<std::int64_t>;

/// Python's `//` and `%`, with 0 for a zero divisor.
Size floor_div(const Size& a, const Size& b);
Size mod(const Size& a, const Size& b);
Size ceil_div(const Size& a, const Size& b);
Size min(const Size& a, const Size& b);
Size max(const Size& a, const Size& b);
Size product(std::span<const Size> sizes);
/// `a / b`, if the forms show that nothing remains.
std::optional<Size> exact_quotient(const Size& a, const Size& b);
/// Turns `n * (x // n) + x % n` back into `x`.
Size recombine(const Size& size);

/// Saturates instead of wrapping. `size` must hold no variable.
std::int64_t evaluate(const Size& size, std::span<const std::int64_t> symbols);

/// Gives what replaces a symbol or a variable, or nothing to keep it.
using Replacer = std::function<std::optional<Size>(const Atom&)>;
Size substitute(const Size& size, const Replacer& replace);
Index substitute(const Index& index, const Replacer& replace);
/// Replaces one symbol or variable.
Replacer replacing(const Size& leaf, const Size& with);
/// Replaces several at once.
Replacer replacing_each(Index leaves, Index with);
/// Replaces symbols by their ids. It refers to `values`.
Replacer replacing_symbols(const std::map<int, Size>& values);

/// Whether `test` holds for any atom, at any depth. A variable's extent is not searched.
bool any_atom(const Size& size, const std::function<bool(const Atom&)>& test);
void for_each_atom(const Size& size, const std::function<void(const Atom&)>& visit);
bool mentions(const Size& size, const Size& leaf);
bool mentions(const Index& index, const Size& leaf);
bool has_variable(const Size& size);
/// The number of atoms, at any depth.
int weight(const Size& size);
/// The `c` for which `size` is `c * leaf + rest`, where neither mentions `leaf`.
std::optional<Size> coefficient_of(const Size& size, const Size& leaf);

inline const Size& extent_of(const Size& variable) {
  return variable.atom()->left;
}
/// Less the constants, which stand for variables of extent 1.
Index only_variables(Index index);

/// Bounds over the ranges of all variables, in terms of symbols alone.
std::optional<Size> lower_bound(const Size& size);
std::optional<Size> upper_bound(const Size& size);
/// True only if the forms prove it.
bool is_at_most(const Size& a, const Size& b);
inline bool is_below(const Size& a, const Size& b) {
  return is_at_most(a + 1, b);
}

/// For dumps: `4*s0 + i3`.
std::string to_string(const Size& size);
std::string to_string(const Index& index);

}  // namespace lanewise::graph
