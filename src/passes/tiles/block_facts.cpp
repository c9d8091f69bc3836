#include "passes/tiles/block_facts.h"

#include <algorithm>
#include <cstdlib>

#include "analysis/memory.h"
#include "ir/written_buffers.h"

namespace lanewise::passes::tiles {
namespace {

using namespace ir;
using enum Opcode;

// The cost of a block's whole expression. Index arithmetic counts for little, since keeping its
// result would hide from later passes that an access is contiguous and in bounds.
constexpr int kTooCostly = 64;
constexpr int kIndexCost = 1;
constexpr int kDataCost = 12;

constexpr int kElement = analysis::AffineValues::kElement;

}  // namespace

bool touches_blocks(const Op& op) {
  return std::ranges::any_of(op.operands, is_block) || std::ranges::any_of(op.results, is_block);
}

std::optional<TileShape> transposed_shape(const Op& op) {
  if (!op.is(Rearrange) || op.numbers.size() != 5) return std::nullopt;
  const TileShape shape{op.numbers[3], op.numbers[1]};
  const bool is_whole = op.result()->type.lanes == op.operands[0]->type.lanes;
  return is_whole && op.numbers == Numbers{0, shape.columns, 1, shape.rows, shape.columns}
             ? std::optional(shape)
             : std::nullopt;
}

BlockFacts::BlockFacts(const Function& function)
    : function_(function), uses_(function.value_count()), costs_(uses_.size(), kTooCostly) {
  const WrittenBuffers written(function, *function.body);
  for (const Parameter& parameter : function.parameters) {
    const Value* value = parameter.value;
    if (value->type.is_buffer() && !parameter.strided && !written.may_change(value)) {
      constant_tensors_.push_back(value);
    }
  }
  visit(*function.body);
}

void BlockFacts::visit(const Region& region) {
  for (const Op* op : region.ops) {
    current_ops_[&region] = op;
    count_uses(op->operands);
    for (const Region* inner : op->regions) visit(*inner);
    if (!op->has(kPure) && !op->is(Load)) continue;
    if (!is_block(op->result())) continue;
    int cost = own_cost(*op);
    for (const Value* operand : op->operands) {
      if (is_block(operand) && !operand->is_constant) cost += costs_[operand->id];
    }
    costs_[op->result()->id] = std::min(cost, kTooCostly);
  }
  current_ops_[&region] = nullptr;
  count_uses(region.yields);
}

void BlockFacts::count_uses(const Values& values) {
  for (const Value* value : values) {
    if (!is_block(value) || value->is_constant) continue;
    Uses& uses = uses_[value->id];
    const Op* user = current_ops_.at(value->region);
    uses.count_in_last = uses.last == user ? uses.count_in_last + 1 : 1;
    uses.last = user;
    ++uses.count;
  }
}

int BlockFacts::own_cost(const Op& op) const {
  if (op.is(Iota) || op.is(Splat)) return 0;
  if (has_own_loops(op)) return kTooCostly;
  if (op.is(Rearrange)) return kIndexCost;
  if (op.is(Load)) {
    if (std::ranges::find(constant_tensors_, op.buffer()) == constant_tensors_.end()) {
      return kTooCostly;
    }
    const std::size_t axes = op.indices().size();
    for (std::size_t axis = 0; axis < axes; ++axis) {
      const auto form = coordinate(op, axis);
      if (!form || form->factor_of(kElement) != (axis + 1 == axes ? 1 : 0)) return kTooCostly;
    }
    return kDataCost;
  }
  if (!is_float(op.operands.back()->type.scalar) && !op.has(kMath)) {
    return op.has(kDivides) && !op.operands[1]->is_constant ? kDataCost : kIndexCost;
  }
  // A product that stood in two loops might be fused with an add in only one of them.
  return op.is(Mul) || info(op.opcode).cost > 2 ? kTooCostly : kDataCost;
}

bool BlockFacts::is_cheap(const Value* block, int views) const {
  return block->is_constant || costs_[block->id] + views * kIndexCost < kTooCostly;
}

std::optional<analysis::Affine> BlockFacts::coordinate(const Op& access, std::size_t axis) const {
  analysis::Affine form = indices_.of(access.indices()[axis]);
  if (access.indices().size() == 1 && !is_block(access.index())) form.terms[kElement] = 1;
  const auto is_scalar = [](const Value* value) { return value->is_constant || !is_block(value); };
  return indices_.all_unknowns(form, is_scalar) ? std::optional(form) : std::nullopt;
}

bool BlockFacts::are_independent(const Op& first, const Op& second) const {
  if (!first.has(kWrites) && !second.has(kWrites)) return true;
  const analysis::Overlap overlap = analysis::overlap(function_, first.buffer(), second.buffer());
  if (overlap != analysis::Overlap::Same) return overlap == analysis::Overlap::None;
  const std::size_t axes = first.indices().size();
  // Two tensors of the same elements may differ in shape.
  if (axes != second.indices().size() || (axes > 1 && first.buffer() != second.buffer())) {
    return false;
  }
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const auto one = coordinate(first, axis);
    const auto other = coordinate(second, axis);
    if (!one || !other || one->terms != other->terms) continue;
    const std::int64_t stride = one->factor_of(kElement);
    const std::int64_t distance = one->constant - other->constant;
    if (stride == 0) {
      if (distance != 0) return true;
    } else if (distance == 0 || distance % stride != 0 ||
               std::abs(distance / stride) >= first.value()->type.lanes) {
      return true;
    }
  }
  return false;
}

}  // namespace lanewise::passes::tiles
