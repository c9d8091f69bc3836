#include "passes/cpu/tabulate_invariants.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "passes/cpu/interior.h"
#include "passes/cpu/loop_over_programs.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// An op that takes as long as several loads.
constexpr int kCostlyOp = 6;
constexpr int kDeepestValue = 64;
constexpr std::int64_t kMostEntries = 1 << 13;
constexpr int kMostTables = 32;

/// Of a value that is the same in all programs.
struct Invariant {
  std::vector<const Op*> loops;  ///< Whose indices it follows from, the outermost first.
  bool is_costly = false;
  int depth = 0;
};

/// Within one nest of loops over a task's programs.
class Tabulator {
 public:
  Tabulator(Builder& build, const Op& nest, Remarks& remarks)
      : build_(build), top_(*build.region), nest_(nest.body()), remarks_(remarks) {}

  void run(Region& body) {
    survey(body);
    replace(body);
  }

 private:
  void survey(const Region& region) {
    for (const Op* op : region.ops) {
      if (op->is(For) && op->step()->bits == 1 && constant_trip_count(*op) > 0)
        invariants_[op->body().arguments[0]] = {{op}};
      for (const Region* inner : op->regions) survey(*inner);
      if (!derive(*op)) std::ranges::for_each(op->operands, [&](Value* used) { want(used); });
    }
    for (const Value* yielded : region.yields) want(yielded);
  }

  bool derive(const Op& op) {
    if (!is_elementwise(op.opcode) || op.result()->type != op.result()->type.element())
      return false;
    Invariant found{.is_costly = is_float(op.result()->type.scalar) && op.has(kOnFloats) &&
                                 info(op.opcode).cost >= kCostlyOp};
    for (const Value* operand : op.operands) {
      if (!is_defined_in(operand, nest_)) continue;
      const auto known = invariants_.find(operand);
      if (known == invariants_.end()) return false;
      found.is_costly |= known->second.is_costly;
      found.depth = std::max(found.depth, known->second.depth + 1);
      for (const Op* loop : known->second.loops) {
        if (std::ranges::count(found.loops, loop) == 0) found.loops.push_back(loop);
      }
    }
    if (found.depth > kDeepestValue || entries(found) > kMostEntries) return false;
    std::ranges::sort(found.loops, [](const Op* a, const Op* b) {
      return a != b && encloses(a->body(), &b->body());
    });
    invariants_[op.result()] = std::move(found);
    return true;
  }

  static std::int64_t trips(const Op& loop) { return constant_trip_count(loop).value_or(0); }

  static std::int64_t entries(const Invariant& invariant) {
    std::int64_t count = 1;
    for (const Op* loop : invariant.loops)
      count = std::min(count * std::min(trips(*loop), kMostEntries + 1), kMostEntries + 1);
    return count;
  }

  void want(const Value* value) {
    const auto known = invariants_.find(value);
    if (known != invariants_.end() && known->second.is_costly && !known->second.loops.empty() &&
        is_float(value->type.scalar) && std::ssize(tables_) < kMostTables) {
      tables_.insert(value);
    }
  }

  Value* place_of(const Invariant& invariant, const Rewriter& indices) {
    Value* place = build_.integer(0);
    for (const Op* loop : invariant.loops) {
      Value* steps = build_.sub(indices.lookup(loop->body().arguments[0]), loop->start());
      place = build_.add(build_.mul(place, build_.integer(trips(*loop))), steps);
    }
    return place;
  }

  Value* fill(Value* value, const Invariant& invariant) {
    Value* table = build_.array(LocalArray, value->type.scalar, entries(invariant));
    Rewriter copies(build_);
    const std::function<void(std::size_t)> nest = [&](std::size_t depth) {
      if (depth == invariant.loops.size()) {
        Value* entry = compute_ahead(build_, copies, nest_, value);
        return build_.store(table, place_of(invariant, copies), entry);
      }
      const Op& loop = *invariant.loops[depth];
      const auto body = [&](Value* index) {
        copies.bind(loop.body().arguments[0], index);
        nest(depth + 1);
      };
      build_.for_each(loop.start(), loop.stop(), loop.step(), body, LoopKind::Independent);
    };
    nest(0);
    return table;
  }

  /// From the last op to the first, since one table may follow from the value of another.
  void replace(Region& region) {
    std::vector<Op*> reversed;
    const std::vector<Op*> ops = std::exchange(region.ops, {});
    for (Op* op : std::views::reverse(ops)) {
      for (Region* inner : op->regions) replace(*inner);
      reversed.push_back(op);
      if (op->results.size() != 1 || !tables_.contains(op->result())) continue;
      const Invariant& invariant = invariants_.at(op->result());
      build_.location = op->location;
      build_.region = &top_;
      Value* table = fill(op->result(), invariant);
      build_.region = &region;
      Value* place = place_of(invariant, Rewriter(build_));
      std::ranges::reverse_copy(std::exchange(region.ops, {}), std::back_inserter(reversed));
      op->opcode = Load;
      op->operands = {table, build_.boolean(true), build_.zero(op->result()->type), place};
      remarks_.push_back({RemarkKind::Vectorized, op->location,
                          "all programs compute this alike, so it comes from a table"});
    }
    region.ops.assign(reversed.rbegin(), reversed.rend());
  }

  Builder& build_;
  Region& top_;
  const Region& nest_;
  Remarks& remarks_;
  std::unordered_map<const Value*, Invariant> invariants_;
  std::unordered_set<const Value*> tables_;
};

}  // namespace

void tabulate_invariants(Function& function, Remarks& remarks) {
  Builder build(function);
  for (Op* op : std::exchange(function.body->ops, {})) {
    build.region = function.body;
    if (task_axis(*op)) Tabulator(build, *op, remarks).run(op->body());
    function.body->ops.push_back(op);
  }
}

}  // namespace lanewise::passes::cpu
