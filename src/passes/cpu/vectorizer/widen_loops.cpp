// Loops under lock step: one counter for all lanes, and masks for those that have ended.
#include <algorithm>
#include <utility>

#include "ir/constant.h"
#include "passes/common/trip_count.h"
#include "passes/cpu/loop_over_programs.h"
#include "passes/cpu/vectorizer/cost.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using analysis::Interval;
using enum Opcode;

namespace {

/// Keeps the distances between lanes within 32 bits.
constexpr std::int64_t kSteepestLimit = 1 << 16;

constexpr std::int64_t kLongestUnrolledWindow = 5;

/// How many times as long as the usual lane the slowest one of a bundle loops.
constexpr double kSlowestLane = 2;

}  // namespace

/// Iterations that every running lane takes. `index` gives the old index from the new.
Widener::Bundles Widener::run_together(const Op& loop, const Values& bounds, const Bundles& initial,
                                       const std::function<Bundle(Value*)>& index, double trips) {
  const Layout varies = carried_layout(loop);
  const auto body = [&](Value* position, const Values& carried) {
    set(loop.body().arguments[0], index(position));
    set(loop.body().carried(), unpack(carried, varies));
    return pack(widen_under(mask, loop.body()), varies);
  };
  const Values results =
      build.for_loop(bounds[0], bounds[1], bounds[2], pack(initial, varies), body,
                     task_axis(loop) ? loop.loop_kind() : LoopKind::Sequential);
  widening_.loop_runs[build.region->ops.back()] = {trips};
  return unpack(results, varies);
}

/// Iterations that lanes leave one by one. A `for` loop holds those that have left still. In a
/// `while` loop that would make each step wait for the last test, so they go on computing garbage,
/// and the results are kept apart, as each lane last had them.
Widener::Bundles Widener::run_apart(const Op& loop, double trips, Bundles initial,
                                    const Layout& varies,
                                    const std::function<Bundle(const Bundles&)>& test,
                                    const std::function<Bundles(const Bundles&)>& body) {
  const std::size_t count = loop.results.size();
  const bool holds =
      loop.is(For) && std::ranges::all_of(std::span(varies).first(count), &Slot::varies);
  const std::size_t kept = holds ? 0 : initial.size();
  const auto working = std::ssize(initial);
  Layout layout = varies;
  const Bundle entering = narrowed(test(initial)).lanes;
  for (std::size_t at = 0; !holds && at < count; ++at) {
    layout.push_back({!is_matrix(initial[at]), varies[at].narrow, varies[at].wide});
    initial.push_back(Bundle(initial[at]));
  }
  layout.push_back({true});
  initial.push_back(entering);

  const auto goes_on = [&](const Values& carried) {
    return bundles.any(unpack(carried, layout).back());
  };
  const auto iterate = [&](const Values& carried) {
    Bundles state = unpack(carried, layout);
    const Bundle running = state.back();
    const Bundles current(state.begin(), state.begin() + working);
    const Mask outer = std::exchange(mask, {running, true});
    const Bundles next = body(current);
    state.back() = narrowed(test(next)).lanes;
    mask = outer;
    const Bundles last = state;
    std::ranges::copy(next, state.begin());
    for (std::size_t at = 0; at < count; ++at)
      state[kept + at] = blend(running, next[at], last[kept + at], loop.results[at]);
    return pack(state, layout);
  };
  const Values results = build.while_loop(pack(initial, layout), goes_on, iterate);
  widening_.loop_runs[build.region->ops.back()] = {trips};
  const Bundles state = unpack(results, layout);
  const std::span last = std::span(state).subspan(kept, count);
  return {last.begin(), last.end()};
}

void Widener::widen_while(const Op& op) {
  const Layout varies = carried_layout(op);
  const auto run = [&](const Region& region, const Bundles& carried) {
    set(region.arguments, carried);
    return widen_under(mask, region);
  };
  const auto test = [&](const Bundles& carried) { return run(*op.regions[0], carried)[0]; };
  const auto body = [&](const Bundles& carried) { return run(op.body(), carried); };
  if (widening_.uniformity.varies(op.regions[0]->yields[0])) {
    return set(op.results, run_apart(op, kSlowestLane * expected_trips(op, facts_),
                                     get(op.operands), varies, test, body));
  }
  const auto agreed_test = [&](const Values& carried) {
    return pack({test(unpack(carried, varies))}, {{false}})[0];
  };
  const auto agreed_body = [&](const Values& carried) {
    return pack(body(unpack(carried, varies)), varies);
  };
  set(op.results,
      unpack(build.while_loop(pack(get(op.operands), varies), agreed_test, agreed_body), varies));
}

/// At most the least value of a running lane.
Value* Widener::least_lane(const Bundle& bundle) {
  if (Value* same = uniform_value(bundle)) return same;
  std::int64_t step = 0;
  if (Value* base = bundles.ramp_base(bundle, step)) {
    return build.add(base,
                     build.integer(std::min<std::int64_t>(step, 0) * (bundles.shape.width() - 1)));
  }
  return bundles.reduce(Min, blend(mask.lanes, bundle, bundles.uniform(build.integer(INT64_MAX))));
}

/// A last iteration, for the lanes at which `left + lane * slope` is positive. Its least is not.
Widener::Bundles Widener::run_ragged_end(const Op& loop, const Bundles& state, const Bundle& index,
                                         Value* left, std::int64_t slope) {
  const std::int64_t rise = slope * (bundles.shape.width() - 1);
  const Interval near{-std::abs(rise), std::abs(rise)};
  const auto once = [&] {
    const Bundle fall = bundles.ramp(build.integer(0), -slope);
    const Bundle running =
        bundles.apply(Lt, Scalar::Bool, {fall, bundles.uniform(left)}, {{near, near}});
    set(loop.body().arguments[0], index);
    set(loop.body().carried(), state);
    const Mask lanes{narrowed(running).lanes, mask.is_full()};
    Bundles next = widen_if_any(lanes, loop.body());
    for (std::size_t at = 0; at < next.size(); ++at)
      next[at] = blend(running, next[at], state[at], loop.results[at]);
    return next;
  };
  Value* is_ragged = build.less(build.integer(std::min<std::int64_t>(-rise, 0)), left);
  return choose(is_ragged, once, [&] { return state; });
}

/// In `range(max(x - r, low), min(x + r, high))`, all lanes count from where they would without the
/// clamps, so that the index stays affine, and those beyond an edge wait.
bool Widener::widen_window(const Op& loop) {
  if (constant_integer(loop.step()) != 1) return false;
  const auto fits = [&](const Clamped& bound) {
    return facts_.range(bound.value).is_modest() &&
           (bound.limit == nullptr ||
            (is_uniform(bound.limit) && facts_.range(bound.limit).is_modest()));
  };
  for (const Clamped& start : readings(loop.start(), Max)) {
    for (const Clamped& stop : readings(loop.stop(), Min)) {
      if (!fits(start) || !fits(stop)) continue;
      std::int64_t slope = 0;
      Value* first = bundles.ramp_base(get(start.value), slope);
      if (first == nullptr || slope < 0 || slope > kSteepestLimit) continue;
      Value* length = uniform_value(bundles.apply(Sub, {get(stop.value), get(start.value)}));
      if (length == nullptr) continue;
      Value* from = build.integer(0);
      Value* to = length;
      if (constant_integer(length).value_or(INT64_MAX) > kLongestUnrolledWindow) {
        Value* last = build.add(first, build.integer(slope * (bundles.shape.width() - 1)));
        if (start.limit != nullptr) from = build.max(from, build.sub(lookup(start.limit), last));
        if (stop.limit != nullptr) to = build.min(to, build.sub(lookup(stop.limit), first));
      }
      const Interval indices = facts_.range(start.value).hull(facts_.range(stop.value));
      const Layout layout = carried_layout(loop);
      const auto body = [&](Value* offset, const Values& carried) {
        const Bundle index = bundles.apply(Add, {get(start.value), bundles.uniform(offset)});
        const auto is_below = [&](Value* limit) {
          return bundles.apply(Lt, Scalar::Bool, {index, get(limit)},
                               {{indices, facts_.range(limit)}});
        };
        Bundle inside = bundles.uniform(build.boolean(true));
        if (start.limit != nullptr) inside = bundles.apply(Not, {is_below(start.limit)});
        if (stop.limit != nullptr) inside = bundles.apply(And, {inside, is_below(stop.limit)});
        const Bundles state = unpack(carried, layout);
        set(loop.body().arguments[0], index);
        set(loop.body().carried(), state);
        Bundles next = widen_if_any(narrowed(inside), loop.body());
        for (std::size_t at = 0; at < next.size(); ++at)
          next[at] = blend(inside, next[at], state[at], loop.results[at]);
        return pack(next, layout);
      };
      const Values results =
          build.for_loop(from, to, loop.step(), pack(get(loop.initial()), layout), body);
      widening_.loop_runs[build.region->ops.back()] = {expected_trips(loop, facts_)};
      set(loop.results, unpack(results, layout));
      widening_.remarks.push_back(
          {RemarkKind::Vectorized, loop.location,
           "at an edge, the lanes count from where they would without the clamps"});
      return true;
    }
  }
  return false;
}

/// In `range(i + 1, n)`, the lanes end together. They then share one index, from the least start,
/// which takes no more iterations, and what they read by it is a broadcast.
bool Widener::widen_late_starters(const Op& loop) {
  const auto needs_order = [&](const Op& op) {
    return analysis::needs_lock_step(op) ||
           (op.has(kWrites) && widening_.loop.loop_kind() == LoopKind::Sequential);
  };
  const Layout layout = carried_layout(loop);
  // What counts the iterations is uniform only if all lanes begin together.
  if (constant_integer(loop.step()) != 1 || !is_uniform(loop.stop()) ||
      !std::ranges::all_of(layout, &Slot::varies) || contains(loop, needs_order)) {
    return false;
  }
  const Bundle start = get(loop.start());
  Value* stop = lookup(loop.stop());
  Value* step = loop.step();
  const Interval indices = facts_.range(loop.start()).hull(facts_.range(loop.stop()));
  const auto body = [&](Value* position, const Values& carried) {
    const Bundle index = bundles.uniform(position);
    const Bundle has_begun = bundles.apply(Le, Scalar::Bool, {start, index}, {{indices, indices}});
    const Bundles state = unpack(carried, layout);
    set(loop.body().arguments[0], index);
    set(loop.body().carried(), state);
    Bundles next = widen_under({narrowed(has_begun).lanes, true}, loop.body());
    for (std::size_t at = 0; at < next.size(); ++at)
      next[at] = blend(has_begun, next[at], state[at], loop.results[at]);
    return pack(next, layout);
  };
  const Bundle idle = bundles.uniform(stop);
  Value* first = bundles.reduce(Min, blend(mask.lanes, start, idle));
  const bool splits = !contains(loop.body(), std::mem_fn(&Op::is_loop));
  Value* last =
      splits
          ? build.min(bundles.reduce(Max, blend(mask.lanes, start, bundles.uniform(first))), stop)
          : stop;
  const double trips = expected_trips(loop, facts_);
  const double apart = splits ? std::min<double>(trips, bundles.shape.width()) : trips;
  Bundles state =
      unpack(build.for_loop(first, last, step, pack(get(loop.initial()), layout), body), layout);
  widening_.loop_runs[build.region->ops.back()] = {apart};
  if (splits) {
    const auto same = [&](Value* position) { return bundles.uniform(position); };
    state = run_together(loop, {last, stop, step}, state, same, trips - apart);
  }
  set(loop.results, state);
  widening_.remarks.push_back(
      {RemarkKind::Vectorized, loop.location, "the lanes share its index, and join as they start"});
  return true;
}

void Widener::widen_for(const Op& op) {
  const Bundle start = get(op.start());
  const Bundle stop = get(op.stop());
  const Bundle step = get(op.step());
  Value* shared_step = uniform_value(step);
  if (uniform_value(start) != nullptr && uniform_value(stop) != nullptr && shared_step != nullptr) {
    return set(op.results, run_uniform_loop(op));
  }
  const auto is_affine = [](const Bundle& each) {
    return std::ranges::all_of(each, &Piece::is_affine);
  };
  if (!(is_affine(start) && is_affine(stop)) && widen_window(op)) return;
  if (widen_late_starters(op)) return;
  const double trips = expected_trips(op, facts_);

  // Otherwise one counter serves all lanes, and each lane has its own limit for it.
  const std::array ranges{facts_.range(op.start()), facts_.range(op.stop()),
                          facts_.range(op.step())};
  const bool counts_distance = shared_step != nullptr && ranges[2].low > 0 &&
                               std::ranges::all_of(ranges, &Interval::is_modest);
  Value* zero = build.integer(0);
  Value* advance = counts_distance ? shared_step : build.integer(1);
  const auto index = [&](Value* counter) {
    const Bundle counted = bundles.uniform(counter);
    return bundles.apply(Add,
                         {start, counts_distance ? counted : bundles.apply(Mul, {counted, step})});
  };
  if (counts_distance &&
      std::ranges::all_of(ranges, [](Interval range) { return !range.is_empty(); }) &&
      ranges[2].is_exact()) {
    const std::int64_t fewest = range_length(ranges[0].high, ranges[1].low, ranges[2].low);
    if (fewest == range_length(ranges[0].low, ranges[1].high, ranges[2].low)) {
      return set(op.results,
                 run_together(op, {zero, build.integer(fewest * ranges[2].low), advance},
                              get(op.initial()), index, trips));
    }
  }
  Bundle limit = bundles.apply(Sub, {stop, start});
  if (Value* shared = uniform_value(limit); shared != nullptr && counts_distance)
    return set(op.results,
               run_together(op, {zero, shared, advance}, get(op.initial()), index, trips));
  for (int at = 0; !counts_distance && at < bundles.shape.pieces; ++at) {
    limit[at] = {trip_count(build, bundles.vector(start[at]), bundles.vector(stop[at]),
                            bundles.vector(step[at]))};
  }

  // An innermost loop first runs unmasked for as long as it can. Others would multiply in size.
  Bundles state = get(op.initial());
  Value* reached = zero;
  const bool starts_together =
      counts_distance && !contains(op.body(), [](const Op& inner) { return inner.is_loop(); });
  if (starts_together) {
    Value* common = least_lane(limit);
    state = run_together(op, {zero, common, advance}, state, index, trips);
    reached = build.mul(trip_count(build, zero, common, advance), advance);
    // As in `range(thread, n, threads)`, lanes within a step of each other differ by one iteration.
    std::int64_t slope = 0;
    Value* base = bundles.ramp_base(limit, slope);
    if (base != nullptr && std::abs(slope) <= kSteepestLimit &&
        std::abs(slope) * (bundles.shape.width() - 1) < ranges[2].low) {
      Value* left = build.sub(base, reached);
      return set(op.results, run_ragged_end(op, state, index(reached), left, slope));
    }
  }
  state.push_back(bundles.uniform(reached));
  Layout varies = carried_layout(op);
  varies.push_back({false});

  // The counter passes the greatest limit by less than a step.
  const bool is_ramp = limit[0].is_affine();
  const Interval limits = result_interval(Sub, Scalar::Int64, ranges[1], ranges[0]);
  const Interval counters = result_interval(Add, Scalar::Int64, limits.hull({0, 0}), ranges[2]);
  const OperandRanges compared =
      counts_distance ? OperandRanges{{counters, limits}} : OperandRanges{};
  // The distance between two Int32s, as in a sparse row, has one bit too many for one.
  const bool fits_words = counts_distance && !counters.fits_int32() && limits.high <= UINT32_MAX;
  if (fits_words) {
    const Bundle lengths = bundles.apply(Max, {limit, bundles.uniform(zero)});
    limit = bundles.apply(Cast, Scalar::UInt32, {lengths});
  }
  const auto test = [&](const Bundles& carried) {
    if (!fits_words) return bundles.apply(Lt, Scalar::Bool, {carried.back(), limit}, compared);
    Value* counter = build.min(carried.back()[0].value, build.integer(UINT32_MAX));
    return bundles.apply(Lt, {bundles.uniform(build.cast(counter, Scalar::UInt32)), limit});
  };
  const auto body = [&](const Bundles& carried) {
    Value* counter = carried.back()[0].value;
    set(op.body().arguments[0], index(counter));
    set(op.body().carried(), carried);
    Bundles next = widen_under(mask, op.body());
    next.push_back(bundles.uniform(build.add(counter, advance)));
    return next;
  };
  // Lanes whose limits are a ramp end close together.
  const double slowest = is_ramp ? trips + 1 : kSlowestLane * trips;
  set(op.results,
      run_apart(op, starts_together ? slowest - trips : slowest, state, varies, test, body));
}

}  // namespace lanewise::passes::cpu::vectorizer
