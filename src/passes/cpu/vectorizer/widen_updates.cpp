// Reductions into memory: the test of whose the elements are, and lanes that update in turn.
#include <algorithm>

#include "passes/cpu/ownership.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;

/// Neighbouring lanes nearly always have one owner, which the bundle's two ends show.
bool Widener::widen_if_owned(const Op& op) {
  Value* index = asked_index(op.operands[0]);
  std::int64_t step = 0;
  Value* base = index != nullptr ? bundles.ramp_base(get(index), step) : nullptr;
  const std::int64_t steepest = (1 << kOwnedRunBits) / bundles.shape.width();
  if (base == nullptr || step < -steepest || step > steepest) return false;
  Value* first = owns(build, base);
  Value* last = owns(build, build.add(base, build.integer(step * (bundles.shape.width() - 1))));
  const Region& region = *op.regions[0];
  const auto wholly = [&] { build.when(first, [&] { widen_under(mask, region); }); };
  choose(
      build.equal(first, last), [&] { return wholly(), Bundles{}; },
      [&] { return widen_if_any(narrowed(get(op.operands[0])), region); });
  return true;
}

/// One loop over the lanes serves all the scattered reductions at the start of `ops`, and gives
/// their number. Those of one thread tend to share indices, values and cache lines.
std::size_t Widener::scatter_together(std::span<Op* const> ops) {
  const auto scatters = [&](const Op* op) {
    return op->has(kReduces) && !private_arrays_.contains(op->buffer()) &&
           !is_uniform(op->index()) &&
           !std::ranges::all_of(get(op->index()), &Piece::is_contiguous);
  };
  const std::span<Op* const> run{ops.begin(), std::ranges::find_if_not(ops, scatters)};
  for (const Op* op : run) remark(*op, "done lane by lane");
  if (!run.empty()) run_lane_by_lane(run);
  return run.size();
}

}  // namespace lanewise::passes::cpu::vectorizer
