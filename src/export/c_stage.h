// One stage as machine code, and as the C tables from which the runtime proves its claims.
#pragma once

#include <string>
#include <vector>

#include "export/lowerings.h"
#include "support/target.h"

namespace lanewise::exporting {

/// LLVM texts that each define `emit::llvm::kEntryName`. The C source knows the n-th as
/// `SYMBOL(kernel<n>)`.
using Modules = std::vector<std::string>;

/// Defines the `Stage` of that name, and adds to `modules` the code that they do not yet hold.
std::string c_stage(const std::string& name, Stage stage, const Target& target, Modules& modules);

}  // namespace lanewise::exporting
