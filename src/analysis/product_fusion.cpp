#include "analysis/product_fusion.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/lists.h"

namespace lanewise::analysis {

using ir::Opcode;
using Id = ProductFusion::Id;

Id ProductFusion::add(Node node) {
  nodes_.push_back(std::move(node));
  return parents_.emplace_back(static_cast<Id>(parents_.size()));
}

Id ProductFusion::input() {
  return add({});
}

Id ProductFusion::constant(double value) {
  if (std::isnan(value)) return kWhole;
  const auto [entry, is_new] = constants_.try_emplace(value);
  if (!is_new) return entry->second;
  int exponent = 0;
  const bool is_exact = std::frexp(std::abs(value), &exponent) == 0.5;
  entry->second = add({.kind = Kind::Constant, .is_negated = value < 0, .is_exact = is_exact});
  const auto size = static_cast<float>(std::abs(value));
  unite(entry->second, sizes_.try_emplace(size, entry->second).first->second);
  return entry->second;
}

Id ProductFusion::junction() {
  return add({.kind = Kind::Junction});
}

void ProductFusion::flow(Id source, Id into) {
  observe(source);
  // Or the zero with which most accumulators start would make one class of them all.
  if (nodes_[source].kind != Kind::Constant) unite(source, into);
}

void ProductFusion::observe(Id value) {
  nodes_[value].is_observed = true;
}

Id ProductFusion::apply(Opcode opcode, std::vector<Id> operands) {
  const bool is_choice = opcode == Opcode::Min || opcode == Opcode::Max ||
                         opcode == Opcode::Select || opcode == Opcode::Cast;
  if (is_choice || opcode == Opcode::Neg) {
    if (opcode == Opcode::Select) operands.erase(operands.begin());
    const Id result = junction();
    for (const Id operand : operands) flow(operand, result);
    nodes_[result].is_negated = opcode == Opcode::Neg && !nodes_[operands[0]].is_negated;
    return result;
  }
  if (opcode != Opcode::Add && opcode != Opcode::Sub) {
    for (const Id operand : operands) observe(operand);
  }
  const bool is_negated =
      opcode == Opcode::Mul && nodes_[operands[0]].is_negated != nodes_[operands[1]].is_negated;
  const auto is_power_of_two = [&](Id factor) {
    return nodes_[factor].kind == Kind::Constant && nodes_[factor].is_exact;
  };
  const bool is_exact = opcode == Opcode::Mul && std::ranges::any_of(operands, is_power_of_two);
  return add({Kind::Operation, opcode, std::move(operands), is_negated, is_exact});
}

Id ProductFusion::accumulate(Opcode opcode, std::vector<Id> operands, int accumulator) {
  const Id sum = apply(opcode, std::move(operands));
  nodes_[sum].accumulator = accumulator;
  return sum;
}

bool ProductFusion::is(Id value, Opcode opcode) const {
  return nodes_[value].kind == Kind::Operation && nodes_[value].opcode == opcode;
}

Id ProductFusion::class_of(Id value) const {
  while (parents_[value] != value) value = parents_[value] = parents_[parents_[value]];
  return value;
}

bool ProductFusion::unite(Id first, Id second) {
  const Id one = class_of(first);
  const Id other = class_of(second);
  parents_[std::max(one, other)] = std::min(one, other);
  return one != other;
}

/// No finite expression describes a value that is made from itself, or chosen among constants. Two
/// of either kind may well be equal.
void ProductFusion::unite_recurrences() {
  const Id recurrence = input();
  std::vector<bool> is_used(nodes_.size());
  std::vector<bool> is_made(nodes_.size());
  std::vector<Id> recurring;
  for (Id value = 0; value < recurrence; ++value) {
    const Node& node = nodes_[value];
    for (const Id operand : node.operands) is_used[class_of(operand)] = true;
    if (node.kind != Kind::Junction) is_made[class_of(value)] = true;
    if (node.kind == Kind::Operation && is_used[class_of(value)]) recurring.push_back(value);
  }
  for (Id value = 0; value < recurrence; ++value) {
    if (parents_[value] == value && !is_made[value]) unite(value, kWhole);
  }
  for (const Id value : recurring) unite(value, recurrence);
}

bool ProductFusion::unite_equal_operations() {
  std::map<std::pair<Opcode, std::vector<Id>>, Id> known;
  bool has_changed = false;
  for (Id value = 0; value < std::ssize(nodes_); ++value) {
    const Node& node = nodes_[value];
    if (node.kind != Kind::Operation) continue;
    // Classes ignore signs.
    const Opcode opcode = node.opcode == Opcode::Sub ? Opcode::Add : node.opcode;
    std::vector<Id> classes = mapped(node.operands, [&](Id each) { return class_of(each); });
    if (ir::has(opcode, ir::kCommutes)) std::ranges::sort(classes);
    has_changed |= unite(value, known.try_emplace({opcode, classes}, value).first->second);
  }
  return has_changed;
}

bool ProductFusion::may_fuse(const Node& sum, int side) const {
  const Id product = sum.operands[side];
  const Id other = sum.operands[1 - side];
  if (!is(product, Opcode::Mul)) return false;
  if (sum.accumulator == 1 - side || nodes_[other].kind == Kind::Constant) return true;
  // A negative weight in a sum of many terms is no sign of a difference.
  const bool is_product = is(other, Opcode::Mul);
  const bool are_opposite = nodes_[other].is_negated != nodes_[product].is_negated;
  const bool is_longer_sum = is(other, Opcode::Add) || is(other, Opcode::Sub);
  if (sum.opcode == Opcode::Add && (!are_opposite || is_longer_sum)) return true;
  const auto is_shared = [&](Id factor) {
    return std::ranges::count(nodes_[other].operands, factor) != 0;
  };
  return is_product && class_of(other) != class_of(product) &&
         std::ranges::none_of(nodes_[product].operands, is_shared);
}

void ProductFusion::decide() {
  unite_recurrences();
  while (unite_equal_operations()) {
  }
  is_seen_rounded_.resize(nodes_.size());
  for (Id value = 0; value < std::ssize(nodes_); ++value) {
    const Node& node = nodes_[value];
    if (node.is_observed && is(value, Opcode::Mul)) is_seen_rounded_[class_of(value)] = true;
    if (!is(value, Opcode::Add) && !is(value, Opcode::Sub)) continue;
    for (const int side : {0, 1}) {
      const Id term = node.operands[side];
      if (is(term, Opcode::Mul) && !may_fuse(node, side)) is_seen_rounded_[class_of(term)] = true;
    }
  }
}

std::optional<int> ProductFusion::fused_operand(Id sum) const {
  if (!is(sum, Opcode::Add) && !is(sum, Opcode::Sub)) return std::nullopt;
  // To fuse an exact product is to fuse none, so another one goes first.
  std::optional<int> exact;
  for (const int side : {1, 0}) {
    const Id term = nodes_[sum].operands[side];
    if (!is(term, Opcode::Mul)) continue;
    if (nodes_[term].is_exact) {
      exact = side;
    } else if (!is_seen_rounded_[class_of(term)]) {
      return side;
    }
  }
  return exact;
}

}  // namespace lanewise::analysis
