// Fusion proper: divides the definitions among as few kernels as will keep the cores busy.
#pragma once

#include "array/lower/group.h"

namespace lanewise::array {

/// The groups run in order. Their accesses to contiguous memory have one index.
std::vector<Group> form_groups(Program& program);

}  // namespace lanewise::array
