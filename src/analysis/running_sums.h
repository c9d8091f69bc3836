#pragma once

#include <optional>
#include <vector>

#include "ir/function.h"

namespace lanewise::analysis {

/// A carried integer to which a loop only adds, or for which it chooses another, as a running
/// maximum does. Either may be in branches and in inner loops.
struct RunningSum {
  struct Term {
    const ir::Value* value;
    std::vector<const ir::Op*> loops;  ///< It is added at most once in an iteration of the last.
  };
  std::vector<Term> terms;
  std::vector<const ir::Value*> choices;
  std::vector<const ir::Value*> partial_sums;  ///< The loop's result among them.
};

/// Only through `for` loops whose step is a positive constant.
std::optional<RunningSum> find_running_sum(const ir::Op& loop, std::size_t position);

}  // namespace lanewise::analysis
