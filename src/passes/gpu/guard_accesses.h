#pragma once

#include "analysis/launch_facts.h"
#include "ir/function.h"

namespace lanewise::passes::gpu {

/// Drops each `check_index` that is known to pass, and turns the rest into `check`. With `goes_on`,
/// a thread outlives a failure or a request to stop, because others may wait for it, so its access
/// is masked as well. Its numbers then mean nothing, so even `bounds="off"` keeps its checks in
/// such a kernel. Needs `check_every_access` and `insert_polls`. Works in place, so the facts stay
/// good.
void guard_accesses(ir::Function& function, const analysis::LaunchFacts& facts, bool goes_on);

/// Puts a `poll` at the start of each loop that may run for long. Works in place.
void insert_polls(ir::Function& function, const analysis::LaunchFacts& facts);

}  // namespace lanewise::passes::gpu
