#include "passes/tiles/lane_loop.h"

#include <set>
#include <unordered_set>

#include "ir/tile.h"

namespace lanewise::passes::tiles {
namespace {

using namespace ir;
using enum Opcode;

/// The loop is cut where the views that it reads have axes, so far as those agree.
Numbers choose_extents(const LaneLoop& loop, const BlockArrays& arrays) {
  std::set<std::int64_t> cuts{1, loop.length};
  std::unordered_set<const Op*> seen;
  const std::function<void(const Op*)> visit = [&](const Op* op) {
    if (op == nullptr || !seen.insert(op).second) return;
    std::int64_t cut = loop.length;
    for (const ViewAxis axis :
         op->is(Rearrange) ? view_axes(op->numbers) : std::vector<ViewAxis>()) {
      cut /= axis.extent;
      const auto agrees = [&](std::int64_t other) { return other % cut == 0 || cut % other == 0; };
      if (std::ranges::all_of(cuts, agrees)) cuts.insert(cut);
    }
    for (const Value* block : same_lane_operands(*op)) {
      if (is_block(block) && arrays.find(block) == nullptr) visit(block->producer);
    }
  };
  for (const auto& [position, op] : loop.ops) visit(op);
  for (const BlockCopy& copy : loop.copies) {
    if (arrays.find(copy.block) == nullptr) visit(copy.block->producer);
  }
  Numbers extents;
  for (auto cut = cuts.rbegin(); *cut != 1; ++cut) extents.push_back(*cut / *std::next(cut));
  return extents;
}

std::unordered_map<const Value*, int> uses_within(const LaneLoop& loop) {
  std::unordered_map<const Value*, int> uses;
  for (const auto& [position, op] : loop.ops) {
    for (const Value* operand : same_lane_operands(*op)) ++uses[operand];
  }
  for (const BlockCopy& copy : loop.copies) ++uses[copy.block];
  return uses;
}

}  // namespace

void build_lane_loop(const LaneLoop& loop, const BlockFacts& facts, BlockArrays& arrays,
                     Builder& build, Rewriter& scalars) {
  Values reductions;
  Values identities;
  for (const auto& [position, op] : loop.ops) {
    build.location = op->location;
    if (op->form() != Form::BlockReduction) continue;
    reductions.push_back(op->result());
    identities.push_back(build.identity(combiner(op->opcode), op->result()->type));
  }
  auto uses = uses_within(loop);

  const auto iteration = [&](const Position& place, const Values& carried) {
    Lane lane(scalars, arrays, build, place);
    Value* index = lane.number();
    Values totals;
    for (const auto& [position, op] : loop.ops) {
      if (op->form() == Form::BlockReduction) {
        Value* element = lane.of(op->operands[0]);
        build.location = op->location;
        totals.push_back(build.apply(combiner(op->opcode), {carried[totals.size()], element}));
      } else if (op->results.empty()) {
        lane.run(*op);
      } else {
        Value* block = op->result();
        Value* element = lane.of(block);
        if (facts.is_cheap(block) || uses[block] == facts.uses(block).count) continue;
        arrays.assign(block, arrays.allocate(block->type));
        build.store(arrays.find(block), index, element);
      }
    }
    for (const BlockCopy& copy : loop.copies) lane.of(copy.block);
    for (const BlockCopy& copy : loop.copies) build.store(copy.array, index, lane.of(copy.block));
    return totals;
  };
  const LoopKind kind = loop.independent ? LoopKind::Independent : LoopKind::Sequential;
  scalars.bind(reductions,
               build_nest(build, choose_extents(loop, arrays), identities, kind, iteration));
}

}  // namespace lanewise::passes::tiles
