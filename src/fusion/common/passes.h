// The passes that all devices share. fusion/lower.cpp has their order.
#pragma once

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::inline common {

/// From a graph to definitions: one for each write, and one for each value that is worth storing.
/// Every other node is inlined into the elements that need it.
void make_definitions(MiddleForm& form);

/// Afterwards a definition covers one part of a concatenation, and a variable whose quotient or
/// remainder was taken is two. So is one that spans two axes of another definition's view of the
/// same memory, which lets definitions on both sides of a reshape share an axis.
void split_axes(MiddleForm& form);

/// One of the form's definitions in a group, with its variables that run along the axes.
struct GroupMember {
  int definition = kNone;
  std::span<const Access> accesses;
  Index axes;
};
using GroupTest = std::function<bool(std::span<const GroupMember> members)>;
/// Fusion proper: moves the definitions into as few groups as will keep the cores busy. `may_share`
/// is a device's own condition on definitions that would share one.
void form_groups(MiddleForm& form, const GroupTest& may_share);

/// Gives one index to each access of contiguous memory, and merges the axes that allow it.
void merge_axes(MiddleForm& form, Group& group);

/// Saves a kernel where a group only prepares a few values for the next, such as a function of the
/// weights: each program of the next group computes them for itself.
void form_prologues(MiddleForm& form);

/// Gives each group the internal memories that no other uses.
void find_own_memories(MiddleForm& form);

/// Rewrites a group as what one program does: its definitions run over one tile of the axes, and
/// its own memories hold just that tile.
void cut_into_tiles(MiddleForm& form, Group& group);

using AddToNest = std::function<void(Definition)>;
using NestRule = std::function<bool(Definition& definition, const AddToNest& add)>;
/// Orders each definition's loops, and moves neighbours with the same loops into one nest. A
/// device's own `rule` sees each definition first, and says whether it has placed it.
void form_nests(MiddleForm& form, Group& group, const NestRule& rule = {});

}  // namespace lanewise::fusion::inline common
