// Cuts long reductions into parts, where one loop for each result would waste cores or cache lines.
#pragma once

#include "array/lower/program.h"

namespace lanewise::array {

/// A reduction with few results becomes partial results, which programs share, and their total.
/// One down the columns of an array becomes a repeat that adds a band of rows at a time. The parts
/// depend on the sizes alone, and so does every result.
void split_folds(Program& program);

}  // namespace lanewise::array
