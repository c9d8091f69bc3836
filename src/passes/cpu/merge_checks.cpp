#include "passes/cpu/merge_checks.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/affine.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

constexpr std::size_t kFewestChecks = 3;

/// A check, and how far its index lies from that of the first in its run.
struct Member {
  const Op* check;
  std::int64_t distance;
};
using Run = std::vector<Member>;

class CheckMerger : public Rewriter {
 public:
  explicit CheckMerger(Builder& builder) : Rewriter(builder) {
    find_runs(*builder.function.body);
    walk(*builder.function.body, [&](const Op& op) {
      for (const Region* region : op.regions) find_runs(*region);
    });
  }

  bool has_runs() const { return !runs_.empty(); }

 private:
  /// Only arithmetic and loads lie within a run, so its failure comes after the same effects.
  void find_runs(const Region& region) {
    Run run;
    const auto end_run = [&] {
      if (run.size() >= kFewestChecks) {
        for (const Member& member : run) merged_.insert(member.check);
        runs_[run[0].check] = run;
      }
      run.clear();
    };
    for (const Op* op : region.ops) {
      if (op->has(kPure) || op->is(Load)) continue;
      const bool is_scalar_check = op->is(CheckIndex) && op->operands[1]->type == kInt;
      const auto distance =
          is_scalar_check && !run.empty() ? distance_of(*op, *run[0].check) : std::nullopt;
      if (!distance) end_run();
      if (is_scalar_check) run.push_back({op, distance.value_or(0)});
    }
    end_run();
  }

  /// Empty unless nothing else sets the two apart.
  std::optional<std::int64_t> distance_of(const Op& check, const Op& first) {
    Values operands = check.operands;
    operands[1] = first.operands[1];
    if (operands != first.operands) return std::nullopt;
    const analysis::Affine gap = forms_.of(check.operands[1]) - forms_.of(first.operands[1]);
    return gap.terms.empty() ? std::optional(gap.constant) : std::nullopt;
  }

  void rewrite(const Op& op) override {
    if (!merged_.contains(&op)) return copy(op);
    if (!runs_.contains(&op)) return;
    const Run& run = runs_.at(&op);
    Values operands = lookup(op.operands);
    Value* first = operands[1];
    const auto index_of = [&](const Member& member) {
      return build.add(first, build.integer(member.distance));
    };
    const auto is_inside = [&](const Member& member) {
      return build.less(build.cast(index_of(member), Scalar::UInt64),
                        build.cast(operands[2], Scalar::UInt64));
    };
    const auto check_each = [&] {
      for (const Member& member : run) {
        operands[1] = index_of(member);
        build.location = member.check->location;
        build.append(CheckIndex, operands, {}, member.check->numbers);
      }
    };
    const auto [least, greatest] = std::ranges::minmax(run, {}, &Member::distance);
    Value* are_inside = build.bit_and(is_inside(least), is_inside(greatest));
    build.when(are_inside, [] {}, check_each, kLikely);
  }

  analysis::AffineValues forms_;
  std::unordered_map<const Op*, Run> runs_;  ///< By their first checks.
  std::unordered_set<const Op*> merged_;
};

}  // namespace

void merge_checks(Function& function) {
  ir::Simplifier builder(function);
  CheckMerger merger(builder);
  if (merger.has_runs()) merger.run();
}

}  // namespace lanewise::passes::cpu
