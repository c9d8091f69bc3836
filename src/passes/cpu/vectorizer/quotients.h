#pragma once

#include <vector>

#include "analysis/facts.h"
#include "ir/function.h"

namespace lanewise::passes::cpu::vectorizer {

/// A `//` or `%` whose dividend grows steadily with a loop's index, as when a flat position is
/// taken apart into a row and a column. Until the quotient next changes, it is the same for all
/// lanes and the remainder is affine, so the loop is cut into segments at those places.
struct Quotient {
  const ir::Op* op;
  bool is_remainder;
  std::int64_t slope;         ///< What one iteration adds to the dividend.
  std::int64_t power_of_two;  ///< The divisor, if the op is a shift or a mask; otherwise 0.
};

/// In the order of the loop's body, so that each depends only on those before it.
std::vector<Quotient> find_quotients(const ir::Op& loop, const analysis::Facts& facts);

/// A guess at the iterations in a segment.
double expected_segment(const std::vector<Quotient>& quotients);

}  // namespace lanewise::passes::cpu::vectorizer
