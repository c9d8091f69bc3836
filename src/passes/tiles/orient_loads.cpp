#include "passes/tiles/orient_loads.h"

#include <optional>
#include <ranges>
#include <set>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "ir/tile.h"
#include "passes/common/remove_dead_code.h"
#include "passes/tiles/block_facts.h"

namespace lanewise::passes::tiles {
namespace {

using namespace ir;
using enum Opcode;

using Step = std::optional<std::int64_t>;

/// A guess at what a cheap block gains from one lane to the lane so far after it, along an axis.
/// Null if that is no constant.
Step step_of(const Value* block, std::int64_t distance) {
  const Op* op = block->producer;
  if (!is_block(block) || block->is_constant || distance == 0 || op->is(Splat)) return 0;
  if (op->is(Iota)) return distance;
  if (op->is(Rearrange)) {
    const std::vector<ViewAxis> axes = view_axes(op->numbers);
    for (const auto [extent, stride] : std::views::reverse(axes)) {
      if (distance < extent && stride >= 0) return step_of(op->operands[0], distance * stride);
      if (distance % extent != 0) break;
      distance /= extent;
    }
    return std::nullopt;
  }
  if (!is_elementwise(op->opcode)) return std::nullopt;
  const auto is_still = [&](const Value* operand) { return step_of(operand, distance) == 0; };
  if (op->is(Cast) || ((op->is(Mod) || op->is(TruncRem)) && is_still(op->operands[1])))
    return step_of(op->operands[0], distance);
  if (!op->is(Add)) return std::ranges::all_of(op->operands, is_still) ? Step(0) : std::nullopt;
  const Step left = step_of(op->operands[0], distance);
  const Step right = step_of(op->operands[1], distance);
  return left && right ? Step(*left + *right) : std::nullopt;
}

/// The numbers of lanes at which the views behind a cheap block begin another axis.
void collect_cuts(const Value* block, std::set<std::int64_t>& cuts) {
  const Op* op = block->producer;
  if (op == nullptr || !is_block(block)) return;
  std::int64_t cut = block->type.lanes;
  for (const ViewAxis axis : op->is(Rearrange) ? view_axes(op->numbers) : std::vector<ViewAxis>()) {
    cut /= axis.extent;
    if (cut > 1) cuts.insert(cut);
  }
  for (const Value* operand : same_lane_operands(*op)) collect_cuts(operand, cuts);
}

class LoadOrienter : public Rewriter {
 public:
  explicit LoadOrienter(Builder& builder) : Rewriter(builder), facts_(builder.function) {}

 private:
  void rewrite(const Op& op) override {
    if (const std::optional<TileShape> source = transposed_shape(op))
      return bind(op.result(), transpose(lookup(op.operands[0]), *source));
    const std::optional<TileShape> shape = find_upright_shape(op);
    if (!shape) return copy(op);
    Values operands = lookup(op.operands);
    for (Value*& operand : operands) operand = transpose(operand, *shape);
    Value* loaded = build.make(Load, op.result()->type, operands);
    bind(op.result(), transpose(loaded, {shape->columns, shape->rows}));
  }

  std::optional<TileShape> find_upright_shape(const Op& op) const {
    // Its operands must stay cheap in another view.
    const auto is_slight = [&](const Value* each) {
      return !is_block(each) || facts_.is_cheap(each, 1);
    };
    if (!op.is(Load) || op.indices().size() != 1 || !is_block(op.index()) ||
        !std::ranges::all_of(op.operands, is_slight)) {
      return std::nullopt;
    }
    std::set<std::int64_t> cuts;
    for (const Value* operand : op.operands) collect_cuts(operand, cuts);
    if (cuts.size() != 1) return std::nullopt;
    const TileShape shape{op.index()->type.lanes / *cuts.begin(), *cuts.begin()};
    const Step along_row = step_of(op.index(), 1);
    const bool is_upright =
        step_of(op.index(), shape.columns) == 1 && along_row != 0 && along_row != 1;
    return is_upright && suits_quads(shape) ? std::optional(shape) : std::nullopt;
  }

  Value* transpose(Value* block, TileShape shape) {
    if (!is_block(block)) return block;
    const std::optional<TileShape> earlier =
        block->producer != nullptr ? transposed_shape(*block->producer) : std::nullopt;
    if (earlier && earlier->rows == shape.columns) return block->producer->operands[0];
    return build.make(Rearrange, block->type, {block},
                      {0, shape.columns, 1, shape.rows, shape.columns});
  }

  BlockFacts facts_;
};

}  // namespace

void orient_loads(Function& function) {
  if (!contains(*function.body, having(Rearrange))) return;
  Simplifier build(function);
  LoadOrienter(build).run();
  remove_dead_arithmetic(function);
}

}  // namespace lanewise::passes::tiles
