#include "passes/tiles/block_facts.h"

#include <algorithm>
#include <cstdlib>

#include "analysis/memory.h"
#include "ir/constant.h"

namespace lanewise::passes {
namespace {

using namespace ir;
using enum Opcode;

// The cost of a block's whole expression. Index arithmetic counts for little, since keeping its
// result would hide from later passes that an access is contiguous and in bounds.
constexpr int kTooCostly = 64;
constexpr int kIndexCost = 1;
constexpr int kDataCost = 12;

constexpr std::size_t kMaxTerms = 16;
/// With strides and distances below this, no product with a lane wraps.
constexpr std::int64_t kMaxStride = std::int64_t{1} << 40;

std::optional<std::int64_t> if_moderate(std::uint64_t bits) {
  const auto value = static_cast<std::int64_t>(bits);
  return -kMaxStride < value && value < kMaxStride ? std::optional(value) : std::nullopt;
}

}  // namespace

bool touches_blocks(const Op& op) {
  return std::ranges::any_of(op.operands, is_block) || std::ranges::any_of(op.results, is_block);
}

BlockFacts::BlockFacts(const Function& function)
    : function_(function), uses_(function.value_count()), costs_(uses_.size(), kTooCostly) {
  const analysis::WrittenBuffers written(function, *function.body);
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
    if (auto form = derive_linear(*op); form && form->terms.size() <= kMaxTerms) {
      linear_.emplace(op->result(), std::move(*form));
    }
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
  if (op.is(Load)) {
    if (std::ranges::find(constant_tensors_, op.buffer()) == constant_tensors_.end()) {
      return kTooCostly;
    }
    const std::size_t axes = op.indices().size();
    for (std::size_t axis = 0; axis < axes; ++axis) {
      const auto form = coordinate(op, axis);
      if (!form || form->stride != (axis + 1 == axes ? 1U : 0U)) return kTooCostly;
    }
    return kDataCost;
  }
  if (!is_float(op.operands.back()->type.scalar) && !op.has(kMath)) {
    return op.has(kDivides) && !op.operands[1]->is_constant ? kDataCost : kIndexCost;
  }
  // A product that stood in two loops might be fused with an add in only one of them.
  return op.is(Mul) || info(op.opcode).cost > 2 ? kTooCostly : kDataCost;
}

bool BlockFacts::is_cheap(const Value* block) const {
  return block->is_constant || costs_[block->id] < kTooCostly;
}

void BlockFacts::Linear::add(const Linear& other, std::uint64_t factor) {
  stride += other.stride * factor;
  offset += other.offset * factor;
  for (const auto& [id, own_factor] : other.terms) {
    terms[id] += own_factor * factor;
    if (terms[id] == 0) terms.erase(id);
  }
}

std::optional<BlockFacts::Linear> BlockFacts::linear(const Value* value) const {
  if (value->is_constant) return Linear{.offset = value->bits};
  if (const auto found = linear_.find(value); found != linear_.end()) return found->second;
  if (is_block(value)) return std::nullopt;
  return Linear{.terms = {{value->id, 1}}};
}

std::optional<BlockFacts::Linear> BlockFacts::derive_linear(const Op& op) const {
  if (op.result()->type.scalar != Scalar::Int64) return std::nullopt;
  if (op.is(Iota)) return Linear{.stride = is_block(op.result()) ? 1U : 0U};
  if (op.is(Splat)) return linear(op.operands[0]);
  const bool scales = op.is(Mul) && op.operands[1]->is_constant;
  if (!scales && !op.is(Add) && !op.is(Sub)) return std::nullopt;
  const auto left = linear(op.operands[0]);
  const auto right = linear(op.operands[1]);
  if (!left || !right) return std::nullopt;
  Linear result;
  result.add(*left, scales ? right->offset : 1);
  if (!scales) result.add(*right, op.is(Add) ? 1 : ~std::uint64_t{0});
  return result;
}

std::optional<BlockFacts::Linear> BlockFacts::coordinate(const Op& access, std::size_t axis) const {
  auto form = linear(access.indices()[axis]);
  if (form && access.indices().size() == 1 && !is_block(access.index())) form->stride = 1;
  return form;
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
    auto difference = coordinate(first, axis);
    const auto other = coordinate(second, axis);
    if (!difference || !other) continue;
    difference->add(*other, ~std::uint64_t{0});
    const auto stride = if_moderate(other->stride);
    const auto distance = if_moderate(difference->offset);
    if (difference->stride != 0 || !difference->terms.empty() || !stride || !distance) continue;
    if (*stride == 0) {
      if (*distance != 0) return true;
    } else if (*distance == 0 || *distance % *stride != 0 ||
               std::abs(*distance / *stride) >= first.value()->type.lanes) {
      return true;
    }
  }
  return false;
}

}  // namespace lanewise::passes
