#pragma once

#include <unordered_set>

#include "analysis/facts.h"
#include "passes/common/remarks.h"

namespace lanewise::passes::cpu::vectorizer {

/// Gives each loop over threads that tests for the grid's edges a copy without those guards and
/// clamps, for the programs that touch none, and likewise each loop over a tile. It works in place,
/// and tells `facts` of the copies. Gives the loops that are left for the edges.
std::unordered_set<const ir::Op*> part_inner_programs(ir::Function& function,
                                                      analysis::Facts& facts, Remarks& remarks);

}  // namespace lanewise::passes::cpu::vectorizer
