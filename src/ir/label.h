// The names that a user gives to parts of a fused function.
//
// A location's label follows its path in the table of files, after a NUL, which no path holds. So
// whatever keeps an op's location keeps its label.
#pragma once

#include <string>
#include <string_view>

#include "ir/function.h"

namespace lanewise::ir {

/// An entry for `Function::files`.
std::string file_entry(std::string path, std::string_view label);

/// Empty if there is none.
std::string_view label_at(const Function& function, Location location);

}  // namespace lanewise::ir
