#include "passes/tiles/fusion.h"

#include <algorithm>
#include <utility>

#include "analysis/memory.h"
#include "support/lists.h"

namespace lanewise::passes::tiles {
namespace {

using namespace ir;

/// Each access is compared with all the others of its loop.
constexpr std::size_t kMaxAccessesInLoop = 128;

int length_of(const Op& op) {
  if (op.form() == Form::Access) return op.value()->type.lanes;
  return (op.form() == Form::BlockReduction ? op.operands[0] : op.result())->type.lanes;
}

}  // namespace

bool Fusion::needs_reduction(const Op& op) const {
  return std::ranges::any_of(op.operands,
                             [&](const Value* value) { return after_open_.contains(value); });
}

void Fusion::add_block_op(const Op& op) {
  if (moves_lanes(op) && !facts_.is_cheap(op.operands[0])) {
    if (arrays_.find(op.operands[0]) == nullptr) finish(std::span(op.operands).first(1));
    movers_.push_back(&op);
  }
  unplaced_.emplace(&op, next_position_++);
  if (op.has(kAtomic)) {
    // It orders every lane of the accesses around it.
    settle();
    place(op);
    close();
  } else if (op.form() == Form::BlockReduction) {
    place(op);
    after_open_.insert(op.result());
  } else if (op.has(kWrites)) {
    if (needs_reduction(op)) close();
    place_loads(op.buffer());
    place(op);
  } else {
    if (needs_reduction(op)) after_open_.insert(op.result());
    if (op.is(Opcode::Load)) loads_[op.buffer()->id].push_back(&op);
    if (!facts_.is_cheap(op.result())) costly_.push_back(&op);
  }
}

bool Fusion::delays(const Op& op) {
  if (!needs_reduction(op)) return false;
  after_open_.insert(op.result());
  waiting_.push_back(&op);
  return true;
}

void Fusion::before_scalar_load(const Op& load) {
  const auto changes_it = [&](const Op* access) {
    return access->has(kWrites) &&
           analysis::overlap(function_, access->buffer(), load.buffer()) != analysis::Overlap::None;
  };
  if (needs_reduction(load) || std::ranges::any_of(open_accesses_, changes_it)) close();
}

void Fusion::finish(std::span<Value* const> blocks) {
  for (const Value* block : blocks) {
    if (is_block(block) && !facts_.is_cheap(block) && block->producer != nullptr)
      place(*block->producer);
  }
  close();
}

void Fusion::place_costly_blocks() {
  for (const Op* op : std::exchange(costly_, {})) place(*op);
}

void Fusion::settle(const std::vector<BlockCopy>& copies) {
  for (const Op* op : copies.empty() ? std::vector<const Op*>() : movers_) {
    // A copy would overwrite lanes that it has yet to read.
    if (std::ranges::count(copies, arrays_.find(op->operands[0]), &BlockCopy::array) != 0)
      finish(op->results);
  }
  std::map<int, std::vector<BlockCopy>> by_length;
  for (const BlockCopy& copy : copies) {
    if (after_open_.contains(copy.block)) close();
    by_length[copy.block->type.lanes].push_back(copy);
  }
  // Even a load that nothing uses may be out of bounds.
  place_loads(nullptr);
  for (auto& [length, together] : by_length) {
    const Values blocks = mapped(together, &BlockCopy::block);
    join(length, take_sources(blocks));
    open_.copies = std::move(together);
  }
  close();
}

/// The ops that the blocks need and that no loop has yet.
Fusion::Ops Fusion::take_sources(Values blocks) {
  Ops sources;
  while (!blocks.empty()) {
    const auto taken = unplaced_.extract(blocks.back()->producer);
    blocks.pop_back();
    if (taken.empty()) continue;
    sources.emplace(taken.mapped(), taken.key());
    std::ranges::copy(same_lane_operands(*taken.key()), std::back_inserter(blocks));
  }
  return sources;
}

void Fusion::place(const Op& op) {
  const auto taken = unplaced_.extract(&op);
  if (taken.empty()) return;
  if (needs_reduction(op)) close();
  const std::span operands = same_lane_operands(op);
  Ops ops = take_sources({operands.begin(), operands.end()});
  ops.emplace(taken.mapped(), &op);
  join(length_of(op), ops);
}

/// Places the loads that a write to the buffer could change, or with null all of them.
void Fusion::place_loads(const Value* written) {
  for (auto& [buffer, loads] : loads_) {
    if (loads.empty()) continue;
    if (written == nullptr ||
        analysis::overlap(function_, loads[0]->buffer(), written) != analysis::Overlap::None) {
      for (const Op* load : std::exchange(loads, {})) place(*load);
    }
  }
}

bool Fusion::conflicts(const Op& op) const {
  if (op.form() != Form::Access) return false;
  if (open_accesses_.size() >= kMaxAccessesInLoop && op.has(kWrites)) return true;
  return !std::ranges::all_of(open_accesses_,
                              [&](const Op* other) { return facts_.are_independent(*other, op); });
}

void Fusion::join(int length, const Ops& ops) {
  const auto cannot_join = [&](const auto& entry) { return conflicts(*entry.second); };
  if (length != open_.length || std::ranges::any_of(ops, cannot_join)) close();
  open_.length = length;
  for (const auto& [position, op] : ops) {
    open_.ops.emplace(position, op);
    if (op->form() != Form::Access) continue;
    open_accesses_.push_back(op);
    open_.independent &= facts_.are_independent(*op, *op);
  }
}

void Fusion::close() {
  if (open_.length == 0) return;
  open_accesses_.clear();
  after_open_ = {};
  closed_(std::exchange(open_, {}), std::exchange(waiting_, {}));
}

}  // namespace lanewise::passes::tiles
