#include "emit/c_family/inlining.h"

#include <ranges>
#include <unordered_map>

namespace lanewise::emit::c_family {
namespace {

using namespace ir;
using enum Opcode;

/// Ops within ops, in one statement.
constexpr int kDeepestExpression = 6;

/// Where a value's text will stand.
struct Place {
  int effects_after = 0;  ///< In the region, from that statement on, less the statement's own.
  int depth = 0;
  bool is_yield = false;
};

}  // namespace

Inlining::Inlining(const Function& function, const NameOf& name_of)
    : facts_(function.value_count()) {
  const auto count_yields = [&](const Region* region) {
    for (const Value* value : region->yields) ++facts_[value->id].uses;
  };
  count_yields(function.body);
  walk(*function.body, [&](const Op& op) {
    for (const Value* operand : op.operands) {
      Facts& facts = facts_[operand->id];
      ++facts.uses;
      facts.is_part |= operand->producer && operand->producer->location == op.location;
    }
    for (const Region* region : op.regions) count_yields(region);
  });
  plan(*function.body, name_of);
}

void Inlining::plan(const Region& region, const NameOf& name_of) {
  std::unordered_map<const Value*, Place> places;
  for (const Value* value : region.yields) places[value] = {.is_yield = true};
  int effects = 0;
  for (const Op* next : std::views::reverse(region.ops)) {
    const Op& op = *next;
    for (const Region* inner : op.regions) plan(*inner, name_of);
    if (!op.regions.empty() || op.has(kEffect | kWrites)) ++effects;
    Place own{.effects_after = effects};
    if (op.regions.empty() && !op.results.empty()) {
      Facts& facts = facts_[op.result()->id];
      if (!facts.is_part) facts.name = name_of(op);
      const auto place = places.find(op.result());
      if (place != places.end() && facts.uses == 1) {
        const auto [effects_after, depth, is_yield] = place->second;
        const bool may_move = op.has(kPure) || (op.is(Load) && effects_after == effects);
        facts.is_inlined =
            may_move && depth < kDeepestExpression && (is_yield || facts.name.empty());
        if (facts.is_inlined) own = {effects_after, depth + 1};
      }
    }
    // A loop may read its range more than once.
    for (std::size_t position = 0; position < op.operands.size(); ++position) {
      if (!op.is(For) || position > 2) places[op.operands[position]] = own;
    }
  }
}

}  // namespace lanewise::emit::c_family
