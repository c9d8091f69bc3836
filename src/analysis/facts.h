#pragma once

#include <cstdint>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "analysis/range_graph.h"

namespace lanewise::analysis {

/// What the vectoriser may assume: all that holds for every launch, and the claims that were
/// proved. It knows values by their ids, so it serves a `clone` of the function too.
class Facts {
 public:
  enum class Proved : std::uint8_t { No, AtLaunch, Always };

  Interval range(const ir::Value* value) const;
  /// Whether the `check_index` at that site is known to pass.
  Proved in_bounds(std::int64_t site) const;
  /// `copy` stands for `original` in a copy of its code that runs in its place.
  void inherit(const ir::Value* copy, const ir::Value* original);
  /// Whether every index into the buffer fits in 32 bits. Such a tensor has 32 bits or more, if its
  /// elements are narrower.
  bool is_small(const ir::Value* buffer) const {
    return buffer->producer != nullptr || small_tensors_.contains(buffer->id);
  }
  /// The indices that a buffer may have.
  Interval indices(const ir::Value* buffer) const;

 private:
  friend class ClaimList;
  std::vector<Interval> ranges_;
  std::unordered_map<std::int64_t, Proved> sites_;
  std::unordered_set<std::uint32_t> small_tensors_;
  std::unordered_map<std::uint32_t, Interval> table_indices_;
};

/// The things about a launch that would allow better code. To keep recompilation rare, they are
/// those that ordinary launches share: accesses are in bounds, and the integers behind addresses,
/// conditions and divisions are of a usual size and sign.
class ClaimList {
 public:
  using Bits = std::vector<std::uint64_t>;

  struct Claim {
    enum class Kind : std::uint8_t { InBounds, Range, SmallTensor, Table };
    Kind kind;
    std::int64_t subject;  ///< A site, or a value's id.
    RangeGraph::NodeId node;
    Interval range;                                  ///< Unless `InBounds`.
    RangeGraph::NodeId limit = RangeGraph::kNoNode;  ///< If `InBounds`.

    bool holds(const std::vector<Interval>& ranges) const;
  };

  ClaimList(const ir::Function& function, const RangeGraph& graph);

  /// Adds guesses at the small scalars that shape the code, such as a radius or a count of
  /// channels.
  void guess_small_scalars(const ir::Function& function);
  /// Adds guesses that a tensor which is indexed by data is short enough for a few registers.
  void guess_tables(const ir::Function& function);
  /// The claims that the next launch may well not prove.
  const Bits& guesses() const { return guesses_; }

  /// In the order of their bits.
  const std::vector<Claim>& claims() const { return claims_; }
  /// One bit for each claim, set if it holds with these ranges.
  Bits prove(const std::vector<Interval>& ranges) const;
  /// Missing bits count as zeros.
  Facts assume(const Bits& proved) const;

 private:
  void guess(const Claim& claim);
  void claim_range(const ir::Value* value, Interval range);
  void claim_ranges(const ir::Function& function);
  void claim_records(const ir::Function& function);
  void claim_reused_loops(const ir::Function& function);

  const RangeGraph& graph_;
  std::vector<Claim> claims_;
  Bits guesses_;
  Facts always_;
  std::vector<std::pair<std::uint32_t, RangeGraph::NodeId>> value_nodes_;
};

}  // namespace lanewise::analysis
