#include "passes/cpu/unroll_short_loops.h"

#include <unordered_map>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;

constexpr std::int64_t kMaxTrips = 16;
/// Instructions after unrolling.
constexpr std::int64_t kBudget = 160;
constexpr std::int64_t kBranchSize = 8;

class Unroller : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  /// The size of an op once the loops in it are unrolled. A loop that stays counts as too large.
  std::int64_t size(const Op& op) {
    if (op.regions.empty()) {
      const bool is_gather = op.form() == Form::Access && op.index()->type.is_vector();
      const bool is_free = op.has(kPure) && op.result()->type == kInt && info(op.opcode).cost == 1;
      return is_free ? 0 : is_gather ? op.index()->type.lanes : info(op.opcode).cost;
    }
    if (const auto known = sizes_.find(&op); known != sizes_.end()) return known->second;
    std::int64_t total = op.is(Opcode::If) ? kBranchSize : 1;
    for (const Region* region : op.regions) {
      for (const Op* inner : region->ops) total += size(*inner);
    }
    if (op.is_loop()) {
      const std::int64_t trips = constant_trip_count(op).value_or(kMaxTrips + 1);
      total = trips <= kMaxTrips ? total * trips : kBudget + 1;
    }
    return sizes_[&op] = std::min(total, kBudget + 1);
  }

  void rewrite(const Op& op) override {
    const auto trips = constant_trip_count(op);
    if (!trips || (*trips > 1 && size(op) > kBudget)) return copy(op);
    Values carried = lookup(op.initial());
    Value* index = op.start();
    for (std::int64_t trip = 0; trip < *trips; ++trip) {
      carried.insert(carried.begin(), index);
      carried = inline_region(op.body(), carried);
      index = build.add(index, op.step());
    }
    bind(op.results, carried);
  }

  std::unordered_map<const Op*, std::int64_t> sizes_;
};

}  // namespace

void unroll_short_loops(Function& function) {
  ir::Simplifier builder(function);
  Unroller(builder).run();
}

}  // namespace lanewise::passes::cpu
