// A kernel's index polynomials as affine forms, which an integer solver can reason about.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "analysis/affine.h"
#include "analysis/index_polynomials.h"

namespace lanewise::analysis {

/// Says that a form is zero, or that it is not negative.
struct Constraint {
  Affine form;
  bool is_equality = false;

  friend auto operator<=>(const Constraint&, const Constraint&) = default;
};
using Constraints = std::vector<Constraint>;

/// Doubles, so that they may be infinite.
struct Bounds {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

struct Unknown {
  Bounds bounds;
  bool varies = true;  ///< Between threads.
  int depth = 0;       ///< How many of the loops around it may change it, from the outermost in.
  Constraints definition;
  Symbol::Role role = Symbol::Role::Other;
};

/// A quotient or a remainder by a constant is an unknown that its constraints define exactly. Any
/// other product or function of symbols is an unknown with bounds.
class AffineIndices {
 public:
  /// The function comes straight from a front end.
  AffineIndices(const ir::Function& function, std::array<int, 3> threads);

  const Uniformity& uniformity() const { return polynomials_.uniformity(); }
  const Unknown& unknown(int number) const { return unknowns_[number]; }
  Bounds bounds(const Affine& form) const;

  /// Of an integer, or of any one element of a block of integers.
  Affine of(const ir::Value* value) { return linearize(polynomials_.of(value)); }
  const Affine& thread() const { return thread_; }
  const Affine& simd_group() const { return simd_group_; }
  /// How many iterations of a loop came before this one.
  Affine iteration(const ir::Op& loop) { return linearize(polynomials_.iteration(loop)); }
  /// Adds what follows from a bool's having this value, and says whether that is all it means.
  bool assume(const ir::Value* condition, bool holds, Constraints& known);
  /// The same for what holds in the body of a loop.
  bool enter(const ir::Op& loop, Constraints& known);
  /// Of any one element that an access or a matrix access touches.
  Affine index_of(const ir::Op& access);
  /// The quotient, rounded down, and the remainder.
  std::array<Affine, 2> divide(const Affine& dividend, std::int64_t divisor);

 private:
  Affine fresh(Unknown unknown);
  Affine linearize(const Polynomial& polynomial);
  Affine compared(const ir::Value* value) { return linearize(polynomials_.compared(value)); }
  Affine of_index(const ir::Value* index);
  Affine of_symbol(int number);
  Affine of_free(const Symbol& symbol);
  Affine of_function(const Symbol& symbol);
  Affine as_unknown(const Polynomial& polynomial);
  Unknown depending_on(const std::vector<Affine>& forms) const;
  bool are_natural(const std::vector<Affine>& forms) const;

  IndexPolynomials polynomials_;
  std::vector<Unknown> unknowns_;
  std::map<Polynomial, Affine> named_;  ///< Symbols, and the polynomials that are one unknown.
  std::map<std::pair<Affine, std::int64_t>, std::array<Affine, 2>> divisions_;
  Affine thread_;
  Affine simd_group_;
};

}  // namespace lanewise::analysis
