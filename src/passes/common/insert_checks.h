#pragma once

#include "ir/builder.h"
#include "ir/site.h"

namespace lanewise::passes::inline common {

/// Puts a `check_index` before each access, or under `bounds="zero"` masks a load. Afterwards every
/// access has one index, counted in memory from the first element, and `assert` and `print` have
/// become `check` and `report`. Needs scalars: blocks must be gone.
void insert_checks(ir::Function& function, int thread_count, ir::Sites& sites);
/// The same, but each access directly follows checks of its own, even if an earlier one had the
/// same, and even under `bounds="off"`.
void check_every_access(ir::Function& function, int thread_count, ir::Sites& sites);

/// Appends a `check` or `check_index`, followed by the position of the thread that runs it.
void append_check(ir::Builder& build, ir::Opcode opcode, ir::Values operands, ir::Value* thread,
                  ir::Site site, ir::Sites& sites);

}  // namespace lanewise::passes::inline common
