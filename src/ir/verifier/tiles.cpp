#include <algorithm>
#include <cstdlib>

#include "ir/tile.h"
#include "ir/verifier/rules.h"
#include "support/limits.h"

namespace lanewise::ir::verifier {
namespace {

bool is_extent(std::int64_t number) {
  return number >= 1 && number <= kMaxBlockLength;
}

void require_block_result(const Op& op, std::int64_t lanes) {
  require(op.operands[0]->type.kind == Kind::Number, "it takes blocks");
  require(lanes > 1 && is_extent(lanes) &&
              op.result()->type == op.operands[0]->type.with_lanes(static_cast<int>(lanes)),
          "the result must be a block of the operand's elements, with the lanes of its shape");
}

}  // namespace

void check_moved_lanes(const Op& op) {
  const std::int64_t source = op.operands[0]->type.lanes;
  require(source > 1, "the first operand must be a block");
  if (op.is(Opcode::BlockTake)) {
    const Type places = op.operands[1]->type;
    require(places == kInt.with_lanes(places.lanes), "the lanes' numbers must be i64");
    return require_block_result(op, places.lanes);
  }
  std::int64_t lanes = 1;
  std::int64_t least = op.numbers[0];
  std::int64_t greatest = least;
  require(least >= 0 && least < source, "the view must start within the block");
  for (const auto [extent, stride] : view_axes(op.numbers)) {
    require(is_extent(extent) && is_extent(lanes * extent) && stride > -source && stride < source,
            "an extent or a stride is out of range");
    lanes *= extent;
    (stride < 0 ? least : greatest) += stride * (extent - 1);
  }
  require(least >= 0 && greatest < source, "the view must lie within the block");
  require_block_result(op, lanes);
}

void check_tile_arithmetic(const Op& op) {
  require(std::ranges::all_of(op.numbers, is_extent), "an extent is out of range");
  const auto require_operand = [&](std::size_t at, std::int64_t lanes) {
    const Type type = op.operands[at]->type;
    require(type.lanes == lanes && type == op.operands[0]->type.with_lanes(type.lanes),
            "an operand does not have the op's shape and type");
  };
  if (op.is(Opcode::Dot)) {
    const DotShape shape(op);
    require_operand(0, shape.batches * shape.rows * shape.columns);
    require_operand(1, shape.batches * shape.rows * shape.depth);
    require_operand(2, shape.batches * shape.depth * shape.columns);
    return require_block_result(op, op.operands[0]->type.lanes);
  }
  const AxisShape shape(op);
  require_operand(0, shape.outer * shape.length * shape.inner);
  require_block_result(op,
                       shape.outer * shape.inner * (op.is(Opcode::PrefixSum) ? shape.length : 1));
}

}  // namespace lanewise::ir::verifier
