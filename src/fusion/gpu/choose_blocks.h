// Decides how much of each axis one program takes, and how many threads it has.
#pragma once

#include "fusion/gpu/transposes.h"

namespace lanewise::array::gpu {

/// Puts last the axis along which accesses coalesce best.
void order_axes(Group& group);

/// Whether the group has no loop but over its axes. Each position is then a program of one thread,
/// and the device packs those into full blocks whatever the shape.
bool make_pointwise(const Program& program, Group& group);

/// An axis that one block would cover stops being an axis.
void choose_blocks(const Program& program, Group& group, const Transposes& transposes,
                   const GpuMachine& machine);

/// For a group that has its nests. It is a power of two.
int choose_threads(const Group& group, const GpuMachine& machine);

}  // namespace lanewise::array::gpu
