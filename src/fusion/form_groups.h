// Fusion proper: divides the definitions among as few kernels as will keep the cores busy.
#pragma once

#include "fusion/group.h"

namespace lanewise::array {

/// One of the program's definitions in a group, with its variables that run along the axes.
struct GroupMember {
  int definition = kNone;
  Index axes;
};
/// A device's own condition on definitions that would share a group.
using GroupTest = std::function<bool(std::span<const GroupMember> members)>;

/// The groups run in order. Their accesses to contiguous memory have one index.
std::vector<Group> form_groups(Program& program, const GroupTest& may_share = {});

}  // namespace lanewise::array
