#pragma once

#include "ir/builder.h"
#include "passes/common/pass.h"

namespace lanewise::passes::cpu {

/// Where threads never meet, and know their place only as `program_id * group_size + local_id`,
/// makes each a program of its own, so that the shape of a program no longer shapes the loops.
/// `program_id` then gives that sum, and `context.merged_threads` holds the factors.
void merge_threads(ir::Function& function, Context& context);

/// Turns the merged positions that a check reports back into a program and a thread.
void unmerge_position(ir::Builder& build, std::array<int, 3> merged_threads, ir::Values& details);

}  // namespace lanewise::passes::cpu
