// Proofs that two accesses meet at an element only if they are made by one thread, or by one lane.
//
// Indices that are equal are read as numbers in a mixed radix. A digit must be the same in both if
// its weight exceeds all that the other digits can differ by. Digit by digit, that may fix the
// thread's whole position.
#pragma once

#include <vector>

#include "analysis/polynomial_bounds.h"

namespace lanewise::analysis {

struct IndexedAccess {
  /// Two accesses meet only if these are equal one by one. Nothing is known if there are none.
  std::vector<Polynomial> indices;
  Conditions conditions;

  friend auto operator<=>(const IndexedAccess&, const IndexedAccess&) = default;
};

/// What barriers say of two accesses, if one program makes both.
struct Concurrency {
  bool is_one_program = false;  ///< As it must be for shared memory.
  bool is_possible = true;
  int common_loops = 0;  ///< They are in the same iteration of so many, from the outermost in.

  friend auto operator<=>(const Concurrency&, const Concurrency&) = default;
};

bool threads_may_collide(ProofContext& context, const IndexedAccess& first,
                         const IndexedAccess& second, Concurrency concurrency);
/// For an access to a block of that many elements.
bool lanes_may_collide(ProofContext& context, const IndexedAccess& access, int lanes);

}  // namespace lanewise::analysis
