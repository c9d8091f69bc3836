// How the tasks of a launch that has several owners share out the elements of its accumulators.
#pragma once

#include "ir/builder.h"

namespace lanewise::passes::cpu {

/// Owners take turns at stretches of 2 to this power elements, so that all get busy and idle ones.
inline constexpr int kOwnedRunBits = 10;

/// Whether the element at `index` falls to this task.
ir::Value* owns(ir::Builder& build, ir::Value* index);

/// The index about which `owns` made this condition, or null.
ir::Value* asked_index(const ir::Value* condition);

}  // namespace lanewise::passes::cpu
