#include "passes/common/remove_dead_code.h"

#include <unordered_map>
#include <unordered_set>

namespace lanewise::passes::inline common {
namespace {

using namespace ir;

class Liveness {
 public:
  Liveness(const Function& function, Region& root, bool keeps_accesses = false)
      : root_(root), keeps_accesses_(keeps_accesses), live_values_(function.value_count()) {
    find_effects(root);
    for (const Value* value : root.yields) need(value);
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      need_sources_of(value);
    }
  }

  void sweep(Region& region) const {
    std::erase_if(region.ops, [&](const Op* op) { return !live_ops_.contains(op); });
    for (Op* op : region.ops) {
      if (!op->regions.empty()) drop_results(*op);
      for (Region* inner : op->regions) sweep(*inner);
    }
  }

 private:
  void find_effects(const Region& region) {
    for (const Op* op : region.ops) {
      for (const Region* inner : op->regions) find_effects(*inner);
      const bool is_kept = keeps_accesses_ && op->has(kReads | kWrites);
      if (!is_kept && op->is(Opcode::Store) && is_defined_in(op->buffer(), root_)) {
        stores_[op->buffer()].push_back(op);
      } else if (is_kept || op->has(kEffect | kWrites) || op->is(Opcode::While)) {
        need(*op, region);
      }
      if (op->is(Opcode::Store)) homes_[op] = &region;
    }
  }

  void need(const Value* value) {
    if (value->region == nullptr || live_values_[value->id]) return;
    live_values_[value->id] = true;
    if (is_defined_in(value, root_)) pending_.push_back(value);
  }

  void need(const Op& op, const Region& home) {
    if (!live_ops_.insert(&op).second) return;
    for (const Value* operand : op.controls()) need(operand);
    if (op.is(Opcode::While)) need(op.regions[0]->yields[0]);
    if (&home != &root_) need(*home.owner, *home.parent);
  }

  void need_sources_of(const Value* value) {
    if (const Op* op = value->producer) {
      need(*op, *value->region);
      if (!op->regions.empty()) {
        for (const Value* source : op->incoming(position_in(op->results, value))) need(source);
      }
      if (!value->type.is_buffer()) return;
      for (const Op* store : stores_[value]) need(*store, *homes_[store]);
    } else if (value->region != &root_) {
      const Op& loop = *value->region->owner;
      const std::size_t position = position_in(value->region->carried(), value);
      if (position < loop.results.size()) need(loop.results[position]);
    }
  }

  void drop_results(Op& op) const {
    const Values results = op.results;
    // Every list that parallels the results ends with them.
    const auto drop = [&](Values& values) {
      std::size_t kept = values.size() - results.size();
      const std::size_t first = kept;
      for (std::size_t position = 0; position < results.size(); ++position) {
        if (live_values_[results[position]->id]) values[kept++] = values[first + position];
      }
      values.resize(kept);
    };
    drop(op.results);
    drop(op.regions.back()->yields);
    if (op.is_loop()) {
      drop(op.operands);
      for (Region* region : op.regions) drop(region->arguments);
    } else {
      drop(op.regions[0]->yields);
    }
  }

  const Region& root_;
  bool keeps_accesses_;
  std::vector<bool> live_values_;
  std::unordered_set<const Op*> live_ops_;
  std::unordered_map<const Value*, std::vector<const Op*>> stores_;
  std::unordered_map<const Op*, const Region*> homes_;
  std::vector<const Value*> pending_;
};

}  // namespace

void remove_dead_code(const Function& function, Region& region) {
  Liveness(function, region).sweep(region);
}

void remove_dead_code(Function& function) {
  remove_dead_code(function, *function.body);
}

void remove_dead_arithmetic(Function& function) {
  Liveness(function, *function.body, true).sweep(*function.body);
}

}  // namespace lanewise::passes::inline common
