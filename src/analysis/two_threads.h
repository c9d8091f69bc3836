#pragma once

#include <map>
#include <utility>

#include "analysis/affine_indices.h"
#include "analysis/integer_system.h"

namespace lanewise::analysis {

/// Constraints on two threads. Each has its own copy of the unknowns that they need not share.
class TwoThreads {
 public:
  /// They are in the same iteration of `depth` loops, from the outermost in.
  TwoThreads(const AffineIndices& forms, int depth) : forms_(forms), depth_(depth) {}

  /// The form as thread 0 or 1 sees it, in the system's variables.
  Affine seen_by(int thread, const Affine& form);
  void require(const Affine& form, bool is_equality = false);
  /// False only if the constraints cannot hold together with this one.
  bool allows(const Affine& not_negative);

 private:
  int variable(int thread, int number);
  void require_within(const Affine& form, Bounds bounds);

  const AffineIndices& forms_;
  int depth_;
  std::map<std::pair<int, int>, int> columns_;
  IntegerSystem system_;
};

}  // namespace lanewise::analysis
