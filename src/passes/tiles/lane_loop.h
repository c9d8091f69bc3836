// Builds one scalar loop over the lanes of some block ops, or a nest where they have axes.
#pragma once

#include <map>
#include <vector>

#include "passes/tiles/block_facts.h"
#include "passes/tiles/lane.h"

namespace lanewise::passes::tiles {

/// A block on its way into the array of a value that an `if` or a loop carries.
struct BlockCopy {
  ir::Value* block = nullptr;
  ir::Value* array = nullptr;
};

/// Block ops of one length that may run a lane at a time.
struct LaneLoop {
  int length = 0;
  std::map<int, const ir::Op*> ops;  ///< By their position in the function.
  /// Made after all else, with every read before any write, so an array may be updated in place.
  std::vector<BlockCopy> copies;
  bool independent = true;
};

/// Binds the results of the loop's reductions in `scalars`, and keeps the blocks that are needed
/// later.
void build_lane_loop(const LaneLoop& loop, const BlockFacts& facts, BlockArrays& arrays,
                     ir::Builder& build, ir::Rewriter& scalars);

}  // namespace lanewise::passes::tiles
