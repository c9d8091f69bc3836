// Where each lane walks a row of its own, its elements are first copied to an array in which the
// lanes are neighbours. The copy transposes in registers, and so needs no gathers. If an outer loop
// walks the same rows again, it is made once ahead of that loop, which is a product's packing.
#include "analysis/dependence.h"
#include "analysis/reuse.h"
#include "ir/constant.h"
#include "ir/written_buffers.h"
#include "passes/common/trip_count.h"
#include "passes/cpu/loop_over_programs.h"
#include "passes/cpu/vectorizer/cost.h"
#include "passes/cpu/vectorizer/neighbours.h"
#include "passes/cpu/vectorizer/widener.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr std::size_t kMostStagedLoads = 4;
/// Memory feeds a row for each lane more slowly than it does one row after another.
constexpr double kManyStreamsShare = 2;
constexpr std::ptrdiff_t kOpsAroundLoad = 128;

/// Whether the load may run ahead of its place within `scope`.
bool may_load_early(const Function& function, const Op& load, const Op& scope) {
  return load.result()->type.scalar != Scalar::Bool && !contains(scope, having(kEffect)) &&
         !WrittenBuffers(function, *function.body).may_change(load.buffer());
}

}  // namespace

/// The index of a load as it is when its loop has come to `position`.
Bundle Widener::index_at(const Op& load, const Region& scope, Value* position) {
  set(load.result()->region->arguments[0], bundles.uniform(position));
  const std::function<void(const Value*)> rewiden = [&](const Value* old) {
    if (old->producer == nullptr || !is_defined_in(old, scope) || settled_.contains(old)) return;
    std::ranges::for_each(old->producer->operands, rewiden);
    rewrite(*old->producer);
  };
  rewiden(load.index());
  return get(load.index());
}

void Widener::fill_stage(const Op& load, const Region& scope, Value* count, double trips) {
  const auto [array, first] = staged_.at(&load);
  const int lanes = bundles.shape.lanes;
  Value* zero = build.integer(0);
  const auto repeat = [&](Value* from, Value* to, int step, double times, const auto& body) {
    build.for_loop(from, to, build.integer(step), {}, [&](Value* at, const Values&) {
      body(at, build.mul(at, build.integer(bundles.shape.width())));
      return Values{};
    });
    widening_.loop_runs[build.region->ops.back()] = {times, true};
  };
  Value* transposed = zero;
  Bundle index = index_at(load, scope, first);
  if (analysis::follows_index(load.index(), *load.result()->region) && lanes % kQuad == 0 &&
      std::ranges::all_of(index, needs_gather)) {
    transposed = build.bit_and(count, build.integer(-kQuad));
    // An idle lane walks the row of one that runs.
    if (!mask.is_full()) index = blend(mask.lanes, index, bundles.uniform(first_running(index)));
    for (int piece = 0; piece < bundles.shape.pieces; ++piece) {
      const Values starts = lanes_of(index[piece]);
      repeat(zero, transposed, kQuad, trips / kQuad, [&](Value* at, Value* row) {
        std::int64_t place = std::int64_t{piece} * lanes;
        for (Value* column : load_quads(lookup(load.buffer()), starts, at)) {
          build.store(array, build.add(row, build.integer(place)), column);
          place += bundles.shape.width();
        }
      });
    }
  }
  repeat(transposed, count, 1, transposed == zero ? trips : 1, [&](Value* at, Value* row) {
    const Bundle places = index_at(load, scope, build.add(first, at));
    const Piece absent{build.zero(load.result()->type)};
    Remarks remarks = std::exchange(widening_.remarks, {});
    for (int piece = 0; piece < bundles.shape.pieces; ++piece) {
      const Piece loaded = load_piece(load, places[piece], mask.lanes[piece], absent);
      build.store(array, build.add(row, build.integer(std::int64_t{piece} * lanes)),
                  bundles.vector(loaded));
    }
    widening_.remarks = std::move(remarks);
  });
}

void Widener::stage_reused_loads(const Op& outer) {
  std::size_t count = 0;
  walk(outer.body(), [&](const Op& load) {
    const Op* inner = analysis::walking_loop(build.function, load);
    if (inner == nullptr || count == kMostStagedLoads || staged_.contains(&load) ||
        !widening_.uniformity.varies(load.index()) || !analysis::is_reused_in(load, outer)) {
      return;
    }
    const analysis::Interval longest = result_interval(
        Sub, Scalar::Int64, facts_.range(inner->stop()), facts_.range(inner->start()));
    if (longest.is_empty() || longest.high < 1 || longest.high > analysis::kLongestReusedLoop ||
        !may_load_early(build.function, load, outer)) {
      return;
    }
    Value* runs = any_lane(mask);
    for (const Region* region = &inner->body(); encloses(outer.body(), region);
         region = region->parent) {
      const Op& loop = *region->owner;
      if (widening_.uniformity.diverges(loop)) return;
      Value* trips =
          trip_count(build, lookup(loop.start()), lookup(loop.stop()), lookup(loop.step()));
      runs = build.bit_and(runs, build.less(build.integer(0), trips));
    }
    Value* first = lookup(inner->start());
    // Rows that lie far apart are packed too, for the many programs that will read them.
    const bool packs = task_axis(outer) && !analysis::follows_index(load.index(), inner->body());
    if (!packs && !std::ranges::all_of(index_at(load, outer.body(), first), needs_gather)) return;
    ++count;
    const std::int64_t length = longest.high * bundles.shape.width();
    staged_[&load] = {build.array(LocalArray, load.result()->type.scalar, length), first};
    remark(load, "copied once, so that the lanes are neighbours");
    Value* trips = build.sub(lookup(inner->stop()), first);
    fill_stage(load, outer.body(), build.select(runs, trips, build.integer(0)),
               expected_trips(*inner, facts_));
  });
}

std::vector<const Op*> Widener::find_row_walks(const Op& loop) {
  std::vector<const Op*> loads;
  if (bundles.shape.lanes % kQuad != 0 || !mask.never_empty ||
      constant_trip_count(loop).value_or(kQuad) < kQuad) {
    return loads;
  }
  for (const Op* load : loop.body().ops) {
    if (loads.size() < kMostStagedLoads &&
        analysis::walking_loop(build.function, *load) != nullptr && !staged_.contains(load) &&
        widening_.uniformity.varies(load->index()) &&
        analysis::follows_index(load->index(), loop.body()) &&
        analysis::follows_only(load->index(), loop.body().arguments[0], loop.body()) &&
        find_neighbours(*load, kOpsAroundLoad).distances.size() < kQuad &&
        may_load_early(build.function, *load, loop) &&
        std::ranges::all_of(index_at(*load, loop.body(), lookup(loop.start())), needs_gather)) {
      loads.push_back(load);
    }
  }
  return loads;
}

Widener::Bundles Widener::run_uniform_loop(const Op& loop) {
  constexpr int kStrip = 64;
  const auto outer_stages = staged_;
  stage_reused_loads(loop);
  const Values bounds = lookup(std::span(loop.operands).first(3));
  const auto same = [&](Value* position) { return bundles.uniform(position); };
  const std::vector<const Op*> loads = find_row_walks(loop);
  const Layout layout = carried_layout(loop);
  const double trips = expected_trips(loop, facts_);
  const auto strip = [&](Value* first, const Values& carried) {
    Value* count = build.min(build.sub(bounds[1], first), build.integer(kStrip));
    for (const Op* load : loads) {
      const std::int64_t length = std::int64_t{kStrip} * bundles.shape.width();
      staged_[load] = {build.array(LocalArray, load->result()->type.scalar, length), first};
      remark(*load, "in rows of four, transposed");
      fill_stage(*load, loop.body(), count, kManyStreamsShare * std::min<double>(trips, kStrip));
    }
    const Values within{first, build.add(first, count), bounds[2]};
    const Bundles next =
        run_together(loop, within, unpack(carried, layout), same, std::min<double>(trips, kStrip));
    return pack(next, layout);
  };
  Bundles results = get(loop.initial());
  if (loads.empty()) {
    results = run_together(loop, bounds, results, same, trips);
  } else {
    const Values packed =
        build.for_loop(bounds[0], bounds[1], build.integer(kStrip), pack(results, layout), strip);
    widening_.loop_runs[build.region->ops.back()] = {std::max(trips / kStrip, 1.0)};
    results = unpack(packed, layout);
  }
  staged_ = outer_stages;
  return results;
}

bool Widener::load_from_stage(const Op& load) {
  const auto found = staged_.find(&load);
  if (found == staged_.end()) return false;
  const auto [array, first] = found->second;
  Value* at = build.sub(lookup(load.result()->region->arguments[0]), first);
  Value* row = build.mul(at, build.integer(bundles.shape.width()));
  Value* absent = build.zero(load.result()->type.with_lanes(bundles.shape.lanes));
  Bundle loaded;
  for (int lane = 0; lane < bundles.shape.width(); lane += bundles.shape.lanes) {
    loaded.push_back({build.load(array, build.add(row, build.integer(lane)), nullptr, absent)});
  }
  set(load.result(), std::move(loaded));
  return true;
}

}  // namespace lanewise::passes::cpu::vectorizer
