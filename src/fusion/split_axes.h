// Splits loops where their indices would otherwise need a test or a division.
#pragma once

#include "fusion/program.h"

namespace lanewise::array {

/// Gives one row-major index to each access of contiguous memory that `which` accepts.
void flatten_accesses(Program& program, Definition& definition,
                      const std::function<bool(int memory)>& which);

/// Afterwards a definition covers one part of a concatenation, and a variable whose quotient or
/// remainder was taken is two. So is one that spans two axes of another definition's view of the
/// same memory, which lets definitions on both sides of a reshape share an axis.
void split_axes(Program& program);

}  // namespace lanewise::array
