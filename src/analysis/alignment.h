#pragma once

#include "ir/function.h"

namespace lanewise::analysis {

/// How many low bits of a scalar integer are known to be zero.
int known_zero_bits(const ir::Value* value);

}  // namespace lanewise::analysis
