#pragma once

#include "ir/function.h"

namespace lanewise::passes::inline common {

/// Turns `while i < n: ...; i += c` into a `for` loop, and computes each integer that a `for` loop
/// steps by a fixed amount from the loop's index. Later passes then know only one kind of counter.
/// Needs invariants to be outside their loops already.
void count_loops(ir::Function& function);

}  // namespace lanewise::passes::inline common
