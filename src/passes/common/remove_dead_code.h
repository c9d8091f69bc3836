#pragma once

#include "ir/function.h"

namespace lanewise::passes::inline common {

/// Drops, in place, the ops, results and carried values that no effect depends on, and stores to
/// arrays that nothing reads. A `while` stays, since it may never end. Loads count as removable, so
/// their checks must already be explicit.
void remove_dead_code(ir::Function& function);

/// The same within one region, whose yields are taken to be needed.
void remove_dead_code(const ir::Function& function, ir::Region& region);

/// Keeps every access, used or not. Until `insert_checks` has run, any of them may be an error.
void remove_dead_arithmetic(ir::Function& function);

}  // namespace lanewise::passes::inline common
