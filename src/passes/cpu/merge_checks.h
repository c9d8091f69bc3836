#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Where consecutive scalar checks test neighbouring indices, tests only the least and the
/// greatest, and runs the checks themselves if that fails. The loads between them then stand
/// together, and LLVM joins those of a word's bytes.
void merge_checks(ir::Function& function);

}  // namespace lanewise::passes::cpu
