// When two compile-time arguments are the same. Python's `==` will not do: 1, 1.0 and True compile
// to different code, as do 0.0 and -0.0, and a NaN must equal itself.
#pragma once

#include "interpreter/bridge.h"

namespace lanewise::interpreter {

/// What stands for `value` in the next two functions. It is null if the value may change.
nb::object constant_key(nb::handle value);

std::size_t hash_constant(nb::handle key);
bool is_same_constant(nb::handle first, nb::handle second);

}  // namespace lanewise::interpreter
