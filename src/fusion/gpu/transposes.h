// Sends a load that runs across the stores through a tile of shared memory, so that both coalesce.
#pragma once

#include "fusion/group.h"

namespace lanewise::array::gpu {

inline constexpr std::int64_t kTransposedSide = 32;

struct Transposes {
  int count = 0;         ///< The group's first definitions fill the tiles.
  std::size_t axis = 0;  ///< The one that their loads run along. Stores run along the last.
};

/// Only in a group of element-wise definitions. Its axes must be in order.
Transposes stage_transposes(Program& program, Group& group, const GpuMachine& machine);

/// Once the group is cut into blocks, takes out what fills the tiles, which must share no loop with
/// what reads them.
std::vector<Nest> take_transposes(Program& program, Group& group, const Transposes& transposes);

}  // namespace lanewise::array::gpu
