// A kernel's integers as sums of unknowns, for questions about what two threads may both touch.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "analysis/thread_variance.h"

namespace lanewise::analysis {

/// A constant plus multiples of unknowns, which go by their numbers.
struct LinearForm {
  std::map<int, std::int64_t> terms;
  std::int64_t constant = 0;

  friend auto operator<=>(const LinearForm&, const LinearForm&) = default;
};

LinearForm operator+(LinearForm sum, const LinearForm& other);
LinearForm operator*(LinearForm form, std::int64_t factor);
inline LinearForm operator-(const LinearForm& left, const LinearForm& right) {
  return left + right * -1;
}
inline LinearForm operator+(const LinearForm& form, std::int64_t constant) {
  return {form.terms, form.constant + constant};
}

/// Whether its factors are so small that products and sums of a few of them cannot overflow.
bool is_modest(const LinearForm& form);

/// Says that a form is zero, or that it is not negative.
struct Constraint {
  LinearForm form;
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
  /// Whether it takes every value within its bounds and the conditions around it.
  enum class Role : std::uint8_t { Other, Thread, Iteration, Lane } role = Role::Other;
};

/// Sums are taken not to wrap around 64 bits. Factors are kept so small that only an absurd index
/// could make one.
class LinearForms {
 public:
  /// The function comes straight from a front end.
  LinearForms(const ir::Function& function, std::array<int, 3> threads);

  const ThreadVariance& variance() const { return variance_; }
  const Unknown& unknown(int number) const { return unknowns_[number]; }
  Bounds bounds(const LinearForm& form) const;

  /// Of an integer, or of any one element of a block of integers.
  LinearForm of(const ir::Value* value);
  const LinearForm& thread() const { return thread_; }
  const LinearForm& simd_group() const { return simd_group_; }
  /// How many iterations of a loop came before this one.
  const LinearForm& iteration(const ir::Op& loop) const { return iterations_.at(&loop); }
  /// Adds what follows from a bool's having this value, and says whether that is all it means.
  bool assume(const ir::Value* condition, bool holds, Constraints& known);
  /// The same for what holds in the body of a loop.
  bool enter(const ir::Op& loop, Constraints& known);
  /// Of any one element that an access or a matrix access touches.
  LinearForm index_of(const ir::Op& access);
  /// The quotient, rounded down, and the remainder.
  std::array<LinearForm, 2> divide(const LinearForm& dividend, std::int64_t divisor);

 private:
  using Expression = std::tuple<ir::Opcode, ir::Scalar, std::vector<LinearForm>, ir::Numbers>;

  LinearForm fresh(Unknown unknown);
  void visit(const ir::Region& region, int depth);
  void enter_loop(const ir::Op& loop, int depth);
  std::optional<std::int64_t> step_of(const ir::Value* carried, const ir::Value* next);
  std::optional<LinearForm> derive(const ir::Op& op);
  std::optional<LinearForm> derive_binary(const ir::Op& op);
  LinearForm name_expression(const ir::Op& op);
  Unknown depending_on(const std::vector<LinearForm>& forms) const;

  std::array<int, 3> threads_;
  ThreadVariance variance_;
  std::vector<Unknown> unknowns_;
  std::vector<int> depths_;  ///< As `Unknown::depth`, for each value.
  std::unordered_map<const ir::Value*, LinearForm> forms_;
  std::unordered_map<const ir::Op*, LinearForm> iterations_;
  std::map<Expression, LinearForm> expressions_;
  std::map<std::pair<LinearForm, std::int64_t>, std::array<LinearForm, 2>> divisions_;
  std::array<LinearForm, 3> local_ids_;
  LinearForm thread_;
  LinearForm simd_group_;
};

}  // namespace lanewise::analysis
