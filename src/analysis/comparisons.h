#pragma once

#include <vector>

#include "ir/function.h"

namespace lanewise::analysis {

/// Of two Int64 values, or two blocks of them.
struct Comparison {
  const ir::Op* op;
  bool holds;
};

struct Comparisons {
  std::vector<Comparison> known;
  bool say_everything = true;  ///< Whether the condition follows from them in turn.
};

/// What follows from a bool's having this value, in a function straight from a front end.
Comparisons comparisons_in(const ir::Value* condition, bool holds);

}  // namespace lanewise::analysis
