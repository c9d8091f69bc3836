#pragma once

#include "ir/function.h"

namespace lanewise::front {

/// Where an int joins an unsigned number, makes the branch or loop carry a flag that says which it
/// was, if some result depends on that. Edits the function in place; afterwards every mark has one
/// operand.
void carry_int_flags(ir::Function& function);

}  // namespace lanewise::front
