#pragma once

#include <map>
#include <utility>

#include "analysis/integer_system.h"
#include "analysis/linear_forms.h"

namespace lanewise::analysis {

/// Constraints on two threads. Each has its own copy of the unknowns that they need not share.
class TwoThreads {
 public:
  /// They are in the same iteration of `depth` loops, from the outermost in.
  TwoThreads(const LinearForms& forms, int depth) : forms_(forms), depth_(depth) {}

  /// The form as thread 0 or 1 sees it, in the system's variables.
  LinearForm seen_by(int thread, const LinearForm& form);
  void require(const LinearForm& form, bool is_equality = false);
  /// False only if the constraints cannot hold together with this one.
  bool allows(const LinearForm& not_negative);

 private:
  int variable(int thread, int number);
  void require_within(const LinearForm& form, Bounds bounds);

  const LinearForms& forms_;
  int depth_;
  std::map<std::pair<int, int>, int> columns_;
  IntegerSystem system_;
};

}  // namespace lanewise::analysis
