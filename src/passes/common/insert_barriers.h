#pragma once

#include <array>

#include "ir/function.h"

namespace lanewise::passes::inline common {

/// Orders each two accesses to shared memory that may conflict, as running all threads in lock step
/// would. It takes a function straight from a front end, and gives one that any device takes.
void insert_barriers(ir::Function& function, std::array<int, 3> threads);

}  // namespace lanewise::passes::inline common
