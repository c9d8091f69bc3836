// Saves a kernel where a group only prepares a few values for the next, such as a function of the
// weights: each program of the next group computes them for itself.
#pragma once

#include "fusion/group.h"

namespace lanewise::array {

void form_prologues(const Program& program, std::vector<Group>& groups);

}  // namespace lanewise::array
