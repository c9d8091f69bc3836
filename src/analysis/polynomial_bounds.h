#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "analysis/launch_tests.h"

namespace lanewise::analysis {

/// What the proofs about one launch share.
struct ProofContext {
  IndexPolynomials& indices;
  LaunchValues values;
  LaunchTests tests;       ///< All that they have asked about the launch.
  std::int64_t steps = 0;  ///< Left to them. With none, nothing more is proved.

  bool test(const Polynomial& not_negative, bool is_needed = true);
};

/// Bounds on polynomials at one place in a kernel, in terms of the symbols that are to be kept.
class PolynomialBounds {
 public:
  using Keeps = std::function<bool(int symbol)>;
  using Bound = std::optional<Polynomial>;

  /// Keeps only what follows from the launch.
  PolynomialBounds(ProofContext& context, const Conditions& conditions);
  /// `signs` is of the first kind, and for the same place.
  PolynomialBounds(PolynomialBounds& signs, Keeps keeps);

  PolynomialBounds(const PolynomialBounds&) = delete;
  PolynomialBounds& operator=(const PolynomialBounds&) = delete;

  /// Each is not negative.
  const std::vector<Polynomial>& known() const { return known_; }
  Bound upper(const Polynomial& polynomial);
  Bound lower(const Polynomial& polynomial);
  /// Whether it is known not to be negative.
  bool is_natural(const Bound& polynomial, bool is_needed = true);
  /// Whether a division leaves a remainder from 0 to below its divisor.
  bool rounds_down(const Symbol& division);

 private:
  /// An upper bound on the symbol times `sign`.
  Bound limit(int number, int sign);
  Bound limit_of_function(const Symbol& symbol, int sign);
  /// Keeps the first unless the second is known to be lower.
  Bound tighter(const Bound& first, const Bound& second);
  int last_to_go(const Polynomial& polynomial) const;

  ProofContext& context_;
  PolynomialBounds* signs_;
  Keeps keeps_;
  std::vector<Polynomial> known_;
  std::map<std::pair<int, int>, Bound> limits_;
};

}  // namespace lanewise::analysis
