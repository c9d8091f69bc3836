// Builds one scalar loop over the lanes of some block ops.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "ir/rewriter.h"
#include "passes/tiles/block_facts.h"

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

/// The local arrays that hold blocks from one loop to another.
class BlockArrays {
 public:
  explicit BlockArrays(ir::Builder& build) : build_(build) {}

  ir::Value* allocate(ir::Type block);
  void assign(const ir::Value* block, ir::Value* array) { arrays_[block] = array; }
  /// Null if the block is not kept.
  ir::Value* find(const ir::Value* block) const;

 private:
  ir::Builder& build_;
  std::unordered_map<const ir::Value*, ir::Value*> arrays_;
};

/// Binds the results of the loop's reductions in `scalars`, and keeps the blocks that are needed
/// later.
void build_lane_loop(const LaneLoop& loop, const BlockFacts& facts, BlockArrays& arrays,
                     ir::Builder& build, ir::Rewriter& scalars);

}  // namespace lanewise::passes::tiles
