// Comparisons between numbers of any two types.
#pragma once

#include "ir/builder.h"

namespace lanewise::front {

/// `opcode` is Eq, Ne, Lt or Le. As in Python, an integer is compared by its exact value: it is
/// neither wrapped to an unsigned type nor rounded to a float.
ir::Value* compare(ir::Builder& build, ir::Opcode opcode, ir::Value* left, ir::Value* right);

}  // namespace lanewise::front
