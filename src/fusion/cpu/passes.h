// Fusion's passes for a CPU. fusion/lower.cpp has their order.
#pragma once

#include "fusion/common/middle_form.h"

namespace lanewise::fusion::cpu {

/// A reduction with few results becomes partial results, which programs share, and their total.
/// One down the columns of an array becomes a repeat that adds a band of rows at a time.
void split_cpu_reductions(MiddleForm& form);

/// `form_groups`, but for groups whose tiles would be too short for their products.
void form_cpu_groups(MiddleForm& form);

/// Decides how much of each axis one program takes: enough to fill vectors and to reuse what it
/// loads, little enough to stay in the caches and to leave work for every core.
void choose_cpu_tiles(MiddleForm& form, Group& group);

/// As `form_nests`, but tiny definitions are unrolled first, so that a run of them is one loop over
/// the tile, with its values in registers.
void form_cpu_nests(MiddleForm& form, Group& group);

/// From a group's nests to a kernel of one-thread programs.
void emit_cpu_stage(MiddleForm& form, Group& group);

}  // namespace lanewise::fusion::cpu
