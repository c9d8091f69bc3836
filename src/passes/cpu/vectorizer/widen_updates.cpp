// Atomics and reductions into memory: for all lanes at once where that is right, or else in turn.
#include <algorithm>

#include "ir/constant.h"
#include "ir/identities.h"
#include "passes/cpu/ownership.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

/// The one lane that a constant mask keeps, as after `if simd_lane_id() == 0`.
std::optional<std::int64_t> sole_lane(const Values& masks) {
  Numbers lanes;
  for (const Value* mask : masks) {
    const std::optional<Numbers> own = constant_lanes(mask);
    if (!own) return std::nullopt;
    lanes.insert(lanes.end(), own->begin(), own->end());
  }
  if (std::ranges::count(lanes, 1) != 1) return std::nullopt;
  return std::ranges::find(lanes, 1) - lanes.begin();
}

}  // namespace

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

/// Consecutive elements that no other CPU thread touches take a load and a store.
bool Widener::reduce_plainly(const Op& op, const Bundle& index, const Mask& lanes) {
  if (!op.is_owned() || is_narrow_float(op.value()->type.scalar) ||
      !std::ranges::all_of(index, &Piece::is_contiguous)) {
    return false;
  }
  Value* buffer = lookup(op.buffer());
  remark(op, "a load and a store of vectors, where no other CPU thread reaches them");
  const Values values = bundles.vectors(get(op.value()));
  for (std::size_t at = 0; at < index.size(); ++at) {
    Value* place = build.add(index[at].value, build.integer(index[at].offsets[0]));
    Value* running = lanes.lanes[at].value;
    Value* old = build.load(buffer, place, running, build.zero(values[at]->type));
    build.store(buffer, place, build.apply(combiner(op.opcode), {old, values[at]}), running);
  }
  return true;
}

/// When all lanes aim at one element, one atomic does for all. If they count, each gets what it
/// would have after the lanes before it.
bool Widener::combine_atomic(const Op& op, const Bundle& index, const Mask& lanes) {
  const Type type = op.value()->type;
  if (uniform_value(index) == nullptr || op.is(AtomicExchange) || op.is(AtomicCas) ||
      is_narrow_float(type.scalar))
    return false;
  const bool counts = !op.results.empty() && widening_.uses.count(op.result()) != 0;
  if (counts && !(op.is(AtomicAdd) && is_integer(type.scalar))) return false;
  const Opcode kind = combiner(op.opcode);
  const Bundle absent =
      bundles.uniform(build.function.constant(type, identity_bits(kind, type.scalar)));
  const Bundle terms = blend(lanes.lanes, get(op.value()), absent);
  const Bundle sums = counts ? bundles.prefix_sums(terms) : Bundle{};
  const std::optional<std::int64_t> lane = sole_lane(bundles.vectors(lanes.lanes));
  Value* total = lane     ? bundles.extract(get(op.value()), build.integer(*lane))
                 : counts ? bundles.extract(sums, build.integer(bundles.shape.width() - 1))
                          : bundles.reduce(kind, terms);
  copy(op, {lookup(op.buffer()), any_lane(lanes), total, index[0].value});
  if (counts) {
    const Bundle first = bundles.uniform(lookup(op.result()));
    set(op.result(), bundles.apply(Add, {first, bundles.apply(Sub, {sums, terms})}));
  }
  return true;
}

}  // namespace lanewise::passes::cpu::vectorizer
