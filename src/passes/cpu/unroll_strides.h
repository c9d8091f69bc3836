#pragma once

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Unrolls each small loop that halves or doubles a stride between constant ends, as tree
/// reductions and scans do. Which lanes and threads meet is then known.
void unroll_strides(ir::Function& function);

}  // namespace lanewise::passes::cpu
