// The tests by which `bounds="zero"` keeps a load within its buffer.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/function.h"

namespace lanewise::analysis {

/// That `0 <= index < limit`.
struct EdgeTest {
  std::int64_t site;  ///< For `Facts::in_bounds`. It is negative, unlike a check's.
  ir::Value* index;
  ir::Value* limit;

  /// Whether `condition` is either half of it.
  bool implies(const ir::Value* condition) const;
};

struct EdgeTests {
  std::vector<EdgeTest> tests;
  ir::Values others;  ///< The remaining parts of the condition.
};

/// Those in the mask of a load, or in the condition of an `if` that holds the load of a matrix.
EdgeTests find_edge_tests(const ir::Function& function, const ir::Op& op);

}  // namespace lanewise::analysis
