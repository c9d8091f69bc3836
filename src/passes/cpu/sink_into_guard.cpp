#include "passes/cpu/sink_into_guard.h"

#include <algorithm>
#include <unordered_set>

namespace lanewise::passes::cpu {

using namespace ir;

namespace {

/// Nothing reads the arrays of `root` after it.
void sink(Region& region, const Region& root) {
  Op* guard = region.ops.empty() ? nullptr : region.ops.back();
  if (guard == nullptr || !guard->is(Opcode::If) || !region.yields.empty()) return;
  const std::size_t side = guard->regions[0]->ops.empty() ? 1 : 0;
  if (!guard->regions[1 - side]->ops.empty() || !guard->results.empty()) return;

  const auto shows = [&](const Op& op) {
    return op.has(kEffect) || op.is(Opcode::While) ||
           (op.has(kWrites) && !is_defined_in(op.buffer(), root));
  };
  std::vector<Op*> staying;
  std::vector<Op*> sinking;
  std::unordered_set<const Value*> sunk;
  const auto is_sunk = [&](const Value* value) { return sunk.contains(value); };
  for (Op* op : std::span(region.ops).first(region.ops.size() - 1)) {
    if (contains(*op, shows)) return;
    const bool stays = op->form() == Form::Array ||
                       (op->has(kPure) && std::ranges::none_of(op->operands, is_sunk));
    (stays ? staying : sinking).push_back(op);
    if (!stays) sunk.insert(op->results.begin(), op->results.end());
  }
  if (is_sunk(guard->operands[0])) return;

  Region& inside = *guard->regions[side];
  for (Op* op : sinking) {
    for (Value* result : op->results) result->region = &inside;
    for (Region* inner : op->regions) inner->parent = &inside;
  }
  inside.ops.insert(inside.ops.begin(), sinking.begin(), sinking.end());
  region.ops = std::move(staying);
  region.ops.push_back(guard);
  sink(inside, root);
}

}  // namespace

void sink_into_guard(Region& region) {
  sink(region, region);
}

}  // namespace lanewise::passes::cpu
