// What lowering needs to know about a function's blocks.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "analysis/affine.h"
#include "ir/function.h"

namespace lanewise::passes::tiles {

inline bool is_block(const ir::Value* value) {
  return value->type.kind == ir::Kind::Number && value->type.is_vector();
}

/// Whether the op itself, apart from its regions, takes or gives a block.
bool touches_blocks(const ir::Op& op);

/// Whether each lane of its result is some other lane of its first operand.
inline bool moves_lanes(const ir::Op& op) {
  return op.is(ir::Opcode::Rearrange) || op.is(ir::Opcode::BlockTake);
}
inline std::span<ir::Value* const> same_lane_operands(const ir::Op& op) {
  return std::span(op.operands).subspan(moves_lanes(op) ? 1 : 0);
}
/// Whether each lane of its result needs many lanes, so that it has loops of its own.
inline bool has_own_loops(const ir::Op& op) {
  return op.form() == ir::Form::AlongAxis || op.is(ir::Opcode::Dot);
}

struct TileShape {
  std::int64_t rows;
  std::int64_t columns;
};

/// The shape of the operand, if the op transposes a whole block of two axes.
std::optional<TileShape> transposed_shape(const ir::Op& op);

/// A transposition moves this many neighbours of each row together.
inline constexpr int kQuadLength = 4;
inline bool suits_quads(TileShape shape) {
  return shape.rows % kQuadLength == 0 && shape.columns % kQuadLength == 0;
}

class BlockFacts {
 public:
  explicit BlockFacts(const ir::Function& function);

  /// Whether any lane of the block can be computed again wherever it is in scope, for less than
  /// keeping it would cost, even through so many more views.
  bool is_cheap(const ir::Value* block, int views = 0) const;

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
  void visit(const ir::Region& region);
  void count_uses(const ir::Values& values);
  /// Null unless it is affine in the position within the block and in scalars.
  std::optional<analysis::Affine> coordinate(const ir::Op& access, std::size_t axis) const;
  int own_cost(const ir::Op& op) const;

  const ir::Function& function_;
  std::vector<const ir::Value*> constant_tensors_;
  std::vector<Uses> uses_;
  std::vector<int> costs_;
  mutable analysis::AffineValues indices_;
  std::unordered_map<const ir::Region*, const ir::Op*> current_ops_;
};

}  // namespace lanewise::passes::tiles
