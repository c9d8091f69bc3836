// Decides which of a region's block ops share a loop.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "passes/tiles/block_facts.h"
#include "passes/tiles/lane_loop.h"

namespace lanewise::passes::tiles {

/// Takes a region's ops in order. An op that gives a block waits until a store, a reduction or a
/// copy needs it, and then joins the open loop with it. That loop is closed, and built, when an op
/// comes that has another length, needs one of its reductions, or conflicts with another lane's
/// access.
class Fusion {
 public:
  /// `closed` builds the loop, and then the scalar ops that waited for its reductions.
  using Closed = std::function<void(const LaneLoop&, const std::vector<const ir::Op*>& waiting)>;
  Fusion(const ir::Function& function, const BlockFacts& facts, const BlockArrays& arrays,
         Closed closed)
      : function_(function), facts_(facts), arrays_(arrays), closed_(std::move(closed)) {}

  void add_block_op(const ir::Op& op);
  /// Whether a pure scalar op must wait for the open loop. If so, it is handed to `closed`.
  bool delays(const ir::Op& op);
  /// Closes the open loop if a scalar load depends on it.
  void before_scalar_load(const ir::Op& load);

  /// Lets any lane of these be read next: each is then cheap, or in an array.
  void finish(std::span<ir::Value* const> blocks);
  /// Makes every block that is not cheap exist, in an array.
  void place_costly_blocks();
  /// Builds every access so far, and the copies.
  void settle(const std::vector<BlockCopy>& copies = {});

 private:
  using Ops = std::map<int, const ir::Op*>;

  bool needs_reduction(const ir::Op& op) const;
  Ops take_sources(ir::Values blocks);
  void place(const ir::Op& op);
  void place_loads(const ir::Value* written);
  void join(int length, const Ops& ops);
  bool conflicts(const ir::Op& op) const;
  void close();

  const ir::Function& function_;
  const BlockFacts& facts_;
  const BlockArrays& arrays_;
  Closed closed_;

  int next_position_ = 0;
  std::unordered_map<const ir::Op*, int> unplaced_;            ///< With their positions.
  std::vector<const ir::Op*> costly_;                          ///< Some may have been placed since.
  std::map<std::uint32_t, std::vector<const ir::Op*>> loads_;  ///< Likewise, by their buffer's id.

  std::vector<const ir::Op*> movers_;  ///< The ops that read other lanes of an array.

  LaneLoop open_;
  std::vector<const ir::Op*> open_accesses_;
  std::unordered_set<const ir::Value*>
      after_open_;  ///< What depends on the open loop's reductions.
  std::vector<const ir::Op*> waiting_;
};

}  // namespace lanewise::passes::tiles
