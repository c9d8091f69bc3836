// Where each lane walks a row of its own, its elements are first copied to an array in which the
// lanes are neighbours. The copy transposes in registers, and so needs no gathers. If an outer loop
// walks the same rows again, it is made once ahead of that loop, which is a product's packing.
// Stores to such rows take the reverse way.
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
constexpr int kDeepestIndex = 8;
constexpr std::ptrdiff_t kOpsAroundLoad = 128;

/// Whether an index follows from what is loaded or carried within `scope`.
bool follows_from_data(const Value* index, const Region& scope, int depth = 0) {
  if (!is_defined_in(index, scope) || depth == kDeepestIndex) return false;
  const Op* op = index->producer;
  if (op == nullptr) return std::ranges::count(index->region->carried(), index) != 0;
  return op->is(Load) || std::ranges::any_of(op->operands, [&](const Value* operand) {
           return follows_from_data(operand, scope, depth + 1);
         });
}

/// Whether a load whose index is mere arithmetic may run ahead of its place within `scope`. A check
/// of an index that follows from data is another access's.
bool may_load_early(const WrittenBuffers& written, const Op& load, const Op& scope) {
  const auto may_guard = [&](const Op& op) {
    return op.has(kEffect) &&
           !(op.is(CheckIndex) && follows_from_data(op.operands[1], scope.body()) &&
             op.location != load.location);
  };
  return load.result()->type.scalar != Scalar::Bool && !contains(scope, may_guard) &&
         !written.may_change(load.buffer());
}

/// Of the loop that walks. A store that does has its index made there.
const Region& body_of(const Op& access) {
  return *(access.is(Load) ? access.result() : access.index())->region;
}

}  // namespace

/// The index of an access as it is when its loop has come to `position`.
Bundle Widener::index_at(const Op& access, const Region& scope, Value* position) {
  set(body_of(access).arguments[0], bundles.uniform(position));
  const std::function<void(const Value*)> rewiden = [&](const Value* old) {
    if (old->producer == nullptr || !is_defined_in(old, scope) || settled_.contains(old)) return;
    std::ranges::for_each(old->producer->operands, rewiden);
    rewrite(*old->producer);
  };
  rewiden(access.index());
  return get(access.index());
}

void Widener::repeat_aside(Value* from, Value* to, int step, double trips,
                           const std::function<void(Value*)>& body) {
  build.for_loop(from, to, build.integer(step), {}, [&](Value* at, const Values&) {
    body(at);
    return Values{};
  });
  widening_.loop_runs[build.region->ops.back()] = {trips, true};
}

void Widener::fill_stage(const Op& load, const Region& scope, Value* count, double trips) {
  const auto [array, first] = staged_.at(&load);
  const int lanes = bundles.shape.lanes;
  Value* zero = build.integer(0);
  const auto row_of = [&](Value* at) {
    return build.mul(at, build.integer(bundles.shape.width()));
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
      repeat_aside(zero, transposed, kQuad, trips / kQuad, [&](Value* at) {
        std::int64_t place = std::int64_t{piece} * lanes;
        for (Value* column : load_quads(lookup(load.buffer()), starts, at)) {
          build.store(array, build.add(row_of(at), build.integer(place)), column);
          place += bundles.shape.width();
        }
      });
    }
  }
  repeat_aside(transposed, count, 1, transposed == zero ? trips : 1, [&](Value* at) {
    const Bundle places = index_at(load, scope, build.add(first, at));
    const Piece absent{build.zero(load.result()->type)};
    Remarks remarks = std::exchange(widening_.remarks, {});
    for (int piece = 0; piece < bundles.shape.pieces; ++piece) {
      const Piece loaded = load_piece(load, places[piece], mask.lanes[piece], absent);
      build.store(array, build.add(row_of(at), build.integer(std::int64_t{piece} * lanes)),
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
        !may_load_early(widening_.written, load, outer)) {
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
        may_load_early(widening_.written, *load, loop) &&
        std::ranges::all_of(index_at(*load, loop.body(), lookup(loop.start())), needs_gather)) {
      loads.push_back(load);
    }
  }
  return loads;
}

/// Those that may wait until the end of a strip: nothing in the loop fails, or sees them.
std::vector<const Op*> Widener::find_row_stores(const Op& loop) {
  std::vector<const Op*> stores;
  if (widening_.loop.loop_kind() == LoopKind::Sequential ||
      widening_.loop.loop_kind() == LoopKind::SimdGroups || bundles.shape.lanes % kQuad != 0 ||
      !mask.is_full() || constant_integer(loop.step()) != 1 ||
      constant_trip_count(loop).value_or(kQuad) < kQuad ||
      contains(loop, having(kEffect | kAtomic))) {
    return stores;
  }
  for (const Op* store : loop.body().ops) {
    const auto meets = [&](const Op& other) {
      return &other != store && other.has(kReads | kWrites) &&
             may_share_memory(build.function, other.buffer(), store->buffer());
    };
    if (stores.size() < kMostStagedLoads && store->is(Store) && is_true(store->mask()) &&
        build.function.parameter_of(store->buffer()) != nullptr &&
        store->value()->type.scalar != Scalar::Bool && store->index()->region == &loop.body() &&
        widening_.uniformity.varies(store->index()) &&
        analysis::follows_index(store->index(), loop.body()) &&
        analysis::follows_only(store->index(), loop.body().arguments[0], loop.body()) &&
        !contains(loop, meets) &&
        std::ranges::all_of(index_at(*store, loop.body(), lookup(loop.start())), needs_gather)) {
      stores.push_back(store);
    }
  }
  return stores;
}

void Widener::empty_stage(const Op& store, const Op& loop, Value* count, double trips) {
  const auto [array, first] = staged_.at(&store);
  Value* buffer = lookup(store.buffer());
  Value* absent = build.zero(store.value()->type.with_lanes(bundles.shape.lanes));
  const auto staged = [&](Value* at, int piece) {
    Value* row = build.mul(at, build.integer(bundles.shape.width()));
    return build.load(array,
                      build.add(row, build.integer(std::int64_t{piece} * bundles.shape.lanes)),
                      nullptr, absent);
  };
  Value* transposed = build.bit_and(count, build.integer(-kQuad));
  const Bundle index = index_at(store, loop.body(), first);
  for (int piece = 0; piece < bundles.shape.pieces; ++piece) {
    const Values starts = lanes_of(index[piece]);
    repeat_aside(build.integer(0), transposed, kQuad, trips / kQuad, [&](Value* at) {
      std::array<Value*, kQuad> columns{};
      for (int column = 0; column < kQuad; ++column)
        columns.at(column) = staged(build.add(at, build.integer(column)), piece);
      store_quads(buffer, starts, at, columns);
    });
  }
  repeat_aside(transposed, count, 1, 1, [&](Value* at) {
    const Bundle places = index_at(store, loop.body(), build.add(first, at));
    for (int piece = 0; piece < bundles.shape.pieces; ++piece)
      build.store(buffer, index_vector(store, places[piece]), staged(at, piece));
  });
}

Widener::Bundles Widener::run_uniform_loop(const Op& loop) {
  constexpr int kStrip = 64;
  const auto outer_stages = staged_;
  stage_reused_loads(loop);
  const Values bounds = lookup(std::span(loop.operands).first(3));
  const auto same = [&](Value* position) { return bundles.uniform(position); };
  const std::vector<const Op*> loads = find_row_walks(loop);
  const std::vector<const Op*> stores = find_row_stores(loop);
  const Layout layout = carried_layout(loop);
  const double trips = expected_trips(loop, facts_);
  const auto strip = [&](Value* first, const Values& carried) {
    Value* count = build.min(build.sub(bounds[1], first), build.integer(kStrip));
    const double copies = kManyStreamsShare * std::min<double>(trips, kStrip);
    const auto stage = [&](const Op* access) {
      const std::int64_t length = std::int64_t{kStrip} * bundles.shape.width();
      staged_[access] = {build.array(LocalArray, access->value()->type.scalar, length), first};
      remark(*access, "in rows of four, transposed");
    };
    std::ranges::for_each(loads, stage);
    std::ranges::for_each(stores, stage);
    for (const Op* load : loads) fill_stage(*load, loop.body(), count, copies);
    const Values within{first, build.add(first, count), bounds[2]};
    const Bundles next =
        run_together(loop, within, unpack(carried, layout), same, std::min<double>(trips, kStrip));
    for (const Op* store : stores) empty_stage(*store, loop, count, copies);
    return pack(next, layout);
  };
  Bundles results = get(loop.initial());
  if (loads.empty() && stores.empty()) {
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

bool Widener::access_stage(const Op& access) {
  const auto found = staged_.find(&access);
  if (found == staged_.end()) return false;
  const auto [array, first] = found->second;
  Value* at = build.sub(lookup(body_of(access).arguments[0]), first);
  Value* row = build.mul(at, build.integer(bundles.shape.width()));
  Bundle loaded;
  std::int64_t lane = 0;
  for (Value* value : bundles.vectors(get(access.value()))) {
    Value* place = build.add(row, build.integer(lane));
    if (access.is(Store)) build.store(array, place, value);
    if (access.is(Load)) loaded.push_back({build.load(array, place, nullptr, value)});
    lane += bundles.shape.lanes;
  }
  if (access.is(Load)) set(access.result(), std::move(loaded));
  return true;
}

}  // namespace lanewise::passes::cpu::vectorizer
