// What lowering needs to know about a function's blocks.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/function.h"

namespace lanewise::passes {

inline bool is_block(const ir::Value* value) {
  return value->type.kind == ir::Kind::Number && value->type.is_vector();
}

/// Whether the op itself, apart from its regions, takes or gives a block.
bool touches_blocks(const ir::Op& op);

class BlockFacts {
 public:
  explicit BlockFacts(const ir::Function& function);

  /// Whether any lane of the block can be computed again wherever it is in scope, for less than
  /// keeping it would cost.
  bool is_cheap(const ir::Value* block) const;

  /// Whether two block accesses, which may be the same op, can conflict only within a lane.
  bool are_independent(const ir::Op& first, const ir::Op& second) const;

  struct Uses {
    int count = 0;
    /// The op of the block's own region that holds its last use. Null for the region's yield.
    const ir::Op* last = nullptr;
    int count_in_last = 0;
  };
  const Uses& uses(const ir::Value* block) const { return uses_[block->id]; }

 private:
  /// An i64 as stride * lane + offset + a sum of scalars with factors. It all wraps.
  struct Linear {
    std::uint64_t stride = 0;
    std::uint64_t offset = 0;
    std::map<std::uint32_t, std::uint64_t> terms;  ///< By value id.

    void add(const Linear& other, std::uint64_t factor);
  };

  void visit(const ir::Region& region);
  void count_uses(const ir::Values& values);
  std::optional<Linear> linear(const ir::Value* value) const;
  std::optional<Linear> derive_linear(const ir::Op& op) const;
  std::optional<Linear> coordinate(const ir::Op& access, std::size_t axis) const;
  int own_cost(const ir::Op& op) const;

  const ir::Function& function_;
  std::vector<const ir::Value*> constant_tensors_;
  std::vector<Uses> uses_;
  std::vector<int> costs_;
  std::unordered_map<const ir::Value*, Linear> linear_;
  std::unordered_map<const ir::Region*, const ir::Op*> current_ops_;
};

}  // namespace lanewise::passes
