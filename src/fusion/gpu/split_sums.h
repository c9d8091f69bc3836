// Reshapes the reductions and products that would leave most of a GPU idle.
#pragma once

#include "fusion/group.h"

namespace lanewise::array::gpu {

/// A product with too few rows or columns to repay a tile becomes a fold.
void fold_thin_product(Program& program, const Group& group, Definition& definition);

/// A long reduction or product with few results becomes partial results and their total. The parts
/// depend on the sizes alone. Gives the memories that hold partial results.
std::set<int> split_sums(Program& program);

}  // namespace lanewise::array::gpu
