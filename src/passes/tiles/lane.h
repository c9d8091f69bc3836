// One element of a block, as scalar ops.
#pragma once

#include <unordered_map>

#include "ir/rewriter.h"
#include "passes/tiles/position.h"

namespace lanewise::passes::tiles {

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

class Lane {
 public:
  Lane(const ir::Rewriter& scalars, const BlockArrays& arrays, ir::Builder& build,
       Position position)
      : build_(build), scalars_(scalars), arrays_(arrays), position_(std::move(position)) {}

  /// This lane of a block, which is computed again unless it was kept. A scalar is in every lane.
  ir::Value* of(ir::Value* value);
  /// Null if the op has no result.
  ir::Value* run(const ir::Op& op);
  ir::Value* number() { return position_.value(build_); }

 private:
  ir::Value* from_another_lane(const ir::Op& op);

  ir::Builder& build_;
  const ir::Rewriter& scalars_;
  const BlockArrays& arrays_;
  Position position_;
  std::unordered_map<const ir::Value*, ir::Value*> known_;
};

}  // namespace lanewise::passes::tiles
