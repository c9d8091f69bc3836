#pragma once

#include <array>
#include <vector>

#include "ir/function.h"

namespace lanewise::analysis {

/// For each array that reads as zeros, its first read that no earlier write is known to cover, if
/// it has one. The function comes straight from a front end.
std::vector<const ir::Op*> find_unwritten_reads(const ir::Function& function,
                                                std::array<int, 3> threads);

}  // namespace lanewise::analysis
