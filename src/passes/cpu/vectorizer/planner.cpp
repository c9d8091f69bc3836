#include "passes/cpu/vectorizer/planner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "analysis/affine.h"
#include "analysis/dependence.h"
#include "analysis/reductions.h"
#include "analysis/uniformity.h"
#include "ir/constant.h"
#include "passes/common/remove_dead_code.h"
#include "passes/cpu/loop_over_programs.h"
#include "passes/cpu/unroll_and_jam.h"
#include "passes/cpu/vectorizer/uniform_factors.h"
#include "passes/cpu/vectorizer/vector_loop.h"
#include "support/limits.h"
#include "support/text.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr int kFewestLanes = 4;
/// With this many threads to fill the lanes, programs are left to share among the cores.
constexpr std::int64_t kEnoughThreads = 8;
/// Enough vectors in flight to hide the latency of arithmetic.
constexpr int kUsualPieces = 4;
constexpr int kMostPieces = 16;
constexpr double kWorthMorePieces = 0.75;
/// Rows are seldom so long that a wider bundle of bytes would leave only a short tail.
constexpr int kWidestNarrowBundle = 128;
/// Eight cache lines. Shorter runs with gaps between them do not keep a prefetcher going.
constexpr int kPrefetchedRunBytes = 512;
constexpr std::int64_t kMaxStep = std::int64_t{1} << 24;
/// Where they fill the registers, the spills cost less than waiting for fewer chains would.
constexpr int kCarriedVectors = 16;
/// Instructions in a bundle's body, or in each of only two pieces. More would cost compile time and
/// gain little.
constexpr int kBodyBudget = 200;
constexpr int kBodyBudgetWithCarriedValues = 400;
/// Private arrays of a bundle should stay in the first-level cache, and must stay in the second.
constexpr std::int64_t kPrivateBytesWanted = 32 << 10;
constexpr std::int64_t kPrivateBytesAllowed = 1 << 20;
/// A masked vector against an unmasked one.
constexpr double kMaskedShare = 1.3;
constexpr double kAcrossRowsShare = 4;
/// Programs that each do a great deal are likely too few to fill a vector.
constexpr double kInstructionsInATask = 1 << 22;
constexpr double kFewestPrograms = 4;
constexpr double kFewestMergedThreads = 256;
/// Reducing the lanes of a running value to one.
constexpr double kLaneReductionCost = 12;
/// Two divisions and a few mispredicted branches.
constexpr double kSegmentCost = 30;
/// With constant divisors, the divisions are products and the branches repeat.
constexpr double kRegularSegmentCost = 15;

double segment_cost(const std::vector<Quotient>& quotients) {
  if (quotients.empty()) return 0;
  const auto is_regular = [](const Quotient& each) { return each.op->operands[1]->is_constant; };
  return std::ranges::all_of(quotients, is_regular) ? kRegularSegmentCost : kSegmentCost;
}

std::int64_t private_bytes(const Op& loop) {
  std::int64_t bytes = 0;
  walk(loop.body(), [&](const Op& op) {
    if (op.form() == Form::Array) bytes += op.numbers[0] * byte_size(op.result()->type.scalar);
  });
  return bytes;
}

/// Of the elements that lanes move, in a loop whose lanes hold no floats and carry no totals.
int narrowest_bytes(const Op& loop, const analysis::Uniformity& uniformity) {
  int bytes = 4;
  const bool needs_words = !loop.results.empty() || contains(loop, [&](const Op& op) {
    if (op.form() == Form::Access && uniformity.varies(op.index())) {
      bytes = std::min(bytes, byte_size(op.value()->type.scalar));
    }
    return op.has(kAtomic | kReduces) || std::ranges::any_of(op.results, [&](const Value* result) {
             return is_float(result->type.scalar) && uniformity.varies(result);
           });
  });
  return needs_words ? 4 : bytes;
}

/// Whether a loop within it loads neighbours for the lanes, from another row in each iteration.
bool leaps(const Op& loop, const analysis::Uniformity& uniformity) {
  analysis::AffineValues forms;
  return contains(loop.body(), [&](const Op& load) {
    const Op* inner =
        load.is(Load) && load.index()->region != nullptr ? load.index()->region->owner : nullptr;
    if (inner == nullptr || inner == &loop || !inner->is(For) || uniformity.diverges(*inner))
      return false;
    const analysis::Affine rest = forms.of(load.index()) - forms.of(loop.body().arguments[0]);
    return !analysis::follows_index(load.index(), inner->body()) &&
           forms.all_unknowns(rest, [&](const Value* each) { return !uniformity.varies(each); });
  });
}

/// Whether an op takes so long that it pays to have several in flight.
bool is_slow(const Op& op) {
  return op.is_loop() || op.has(kMath);
}

bool is_kind(const Op& op, LoopKind kind) {
  return op.is(For) && op.loop_kind() == kind;
}

}  // namespace

Planner::Planner(Function& function, const Context& context, const analysis::Facts& facts,
                 const analysis::Uses& uses, Loops edges)
    : function_(function),
      target_(context.target),
      facts_(facts),
      uses_(uses),
      written_(function, *function.body),
      hints_(context.loop_hints),
      threads_(context.specialization.thread_count()),
      edges_(std::move(edges)),
      trial_builder_(function) {}

const LoopPlan& Planner::plan(const Op& loop) {
  if (const auto known = plans_.find(&loop); known != plans_.end()) return known->second;
  LoopPlan fresh = make_plan(loop);
  return plans_[&loop] = std::move(fresh);
}

std::optional<bool> Planner::hint_of(const Op& loop) const {
  const auto found = hints_.find({loop.location.file, loop.location.line});
  if (found == hints_.end() || !is_kind(loop, LoopKind::Sequential)) return std::nullopt;
  return found->second;
}

std::string Planner::find_obstacle(const Op& loop, VectorForm& form, std::int64_t& safe_width) {
  if (loop.is(While)) return "it ends on a condition";
  const Region& body = loop.body();
  if (hint_of(loop) == false) return "it is a scalar_loop";
  if (contains(body, [&](const Op& op) { return hint_of(op) == true && plan(op).form; })) {
    return "a vector_loop within it has the lanes";
  }
  const auto has_own_lanes = [](const Op& op) {
    return is_kind(op, LoopKind::Programs) || is_kind(op, LoopKind::SimdGroups);
  };
  const auto has_threads = [&](const Op& op) {
    return is_kind(op, LoopKind::Threads) &&
           constant_trip_count(op).value_or(threads_) >= kEnoughThreads;
  };
  // Threads that trade places in shared memory gather, where whole programs side by side do not.
  const auto trades = [&](const Op& op) {
    const auto stores = [](const Op& each) {
      return each.is(Store) && each.buffer()->producer != nullptr;
    };
    return has_threads(op) && contains(op, stores) && (plan(op).gathers || !plan(op).form);
  };
  if (contains(body, has_own_lanes) ||
      (contains(body, has_threads) &&
       !(is_kind(loop, LoopKind::Programs) && contains(body, trades))))
    return "each has threads enough of its own";
  if (!facts_.range(loop.step()).within({-kMaxStep, kMaxStep}) || !loop.step()->is_constant ||
      is_false(loop.step())) {
    return "its step is not a small constant";
  }
  if (analysis::may_spin(loop)) return "it may wait for another thread's atomic";
  if (contains(body, [](const Op& op) { return op.is(Report); })) return "it prints";
  if (private_bytes(loop) * kFewestLanes > kPrivateBytesAllowed)
    return "its arrays are too large to repeat for each lane";
  for (std::size_t at = 0; at < loop.results.size(); ++at) {
    const auto reduction = analysis::find_reduction(loop, at, function_.math);
    if (reduction) {
      form.reductions.push_back(*reduction);
    } else {
      const bool strict_sum = analysis::find_reduction(loop, at, MathMode::Fast).has_value();
      return strict_sum ? "strict math forbids regrouping its sum"
                        : "each iteration needs a value from the one before";
    }
  }
  // A thread may come round again, after `interchange_strided_loops`.
  if (loop.loop_kind() == LoopKind::Threads && threads_ > 1)
    safe_width = std::bit_ceil(static_cast<unsigned>(threads_));
  if (loop.loop_kind() != LoopKind::Sequential) return {};
  if (contains(body, having(kAtomic))) return "its atomics must keep their order";
  const auto scatters = [&](const Op& op) {
    return op.has(kReduces) && !analysis::follows_index(op.index(), body) &&
           is_defined_in(op.index(), body);
  };
  if (comes_from_memory(loop.start()) && short_trips(loop) && hint_of(loop) != true &&
      contains(body, scatters))
    return "its few iterations update scattered elements";
  if (contains(body, [](const Op& op) { return op.form() == Form::Array; }))
    return "it holds a program's threads";
  const analysis::Dependence dependence = analysis::find_dependence(function_, loop, facts_);
  safe_width = dependence.safe_width;
  if (safe_width >= kFewestLanes) return {};
  const std::string& name = function_.name_of(dependence.buffer);
  return concat("its iterations may touch the same element", name.empty() ? "" : " of ", name);
}

int Planner::most_pieces(const Op& loop, const analysis::Uniformity& uniformity, int lanes) const {
  int size = 0;
  int carried = 0;
  bool interleaves = false;
  const auto bytes_of = [&](const Value* value) {
    const Scalar scalar = value->type.scalar;
    return byte_size(value->type == kInt || value->type == kInt32
                         ? narrowest(target_, lanes, facts_.range(value)).value_or(scalar)
                         : scalar);
  };
  contains(loop, [&](const Op& op) {
    if (uniformity.any_varies(op.operands)) size += info(op.opcode).cost;
    if (!op.is_loop()) return false;
    int registers = 0;
    for (std::size_t at = 0; at < op.results.size(); ++at) {
      if (uniformity.varies(op.body().carried()[at]))
        registers += std::max(1, bytes_of(op.results[at]) * lanes / target_.vector_bytes);
    }
    carried = std::max(carried, registers);
    interleaves |= op.is(For) && uniformity.varies(op.start());
    return false;
  });
  // Where each lane's inner loop starts at its own place, the lanes take turns through memory, and
  // a bundle touches runs as long as it is wide. Long runs are worth more than keeping a running
  // value for each lane in registers.
  const bool wants_long_runs =
      interleaves && loop.loop_kind() == LoopKind::Threads && !contains(loop, having(kAtomic));
  int pieces =
      wants_long_runs
          ? std::min(kMostPieces, kPrefetchedRunBytes / (lanes * byte_size(Scalar::Float32)))
          : kUsualPieces;
  // No unroll-and-jam follows to add running values, of which two FMA units need eight.
  if (loop.loop_kind() == LoopKind::Threads && carried == 1)
    pieces = std::max(pieces, 2 * kUsualPieces);
  if (edges_.contains(&loop) && carried == 0) return 1;
  const int registers = std::max(kCarriedVectors, pieces);
  const int budget = carried > 0 ? kBodyBudgetWithCarriedValues : kBodyBudget;
  const std::int64_t bytes = private_bytes(loop) * lanes;
  const auto is_too_long = [&] { return (pieces == 2 ? 1 : pieces) * size > budget; };
  while (pieces > 1 &&
         (is_too_long() || pieces * carried > registers || pieces * bytes > kPrivateBytesWanted)) {
    pieces /= 2;
  }
  return pieces;
}

Planner::Trial Planner::try_form(const Op& loop, const analysis::Uniformity& uniformity,
                                 const VectorForm& form, double trips) {
  Remarks remarks;
  std::unordered_map<const Op*, LoopRuns> runs;
  const Widening widening{loop, target_, facts_, uses_, written_, uniformity, remarks, runs};
  Region* scratch = trial_builder_.region = function_.new_region(nullptr, nullptr);
  const auto unchanged = [](Value* value) { return value; };
  const Op& sample = VectorLoop(trial_builder_, widening, loop, form, unchanged).build_sample();
  remove_dead_code(function_, *scratch);

  const CostModel model(target_, [&](const Op& inner) {
    const auto known = runs.find(&inner);
    // The other axis of the blocking is chosen later, by this same estimate.
    const bool is_column =
        is_kind(inner, LoopKind::Independent) && is_kind(loop, LoopKind::Programs);
    const double share = is_column ? plan_jam(inner, target_, true, trial_builder_).share : 1;
    return (known != runs.end() ? known->second.trips : expected_trips(inner, facts_)) * share *
           model.iteration(inner);
  });
  const BundleShape shape = form.shape;
  const double bundle = model.iteration(sample);
  const double segment = std::min(trips, expected_segment(form.quotients));
  const double whole = std::floor(segment / shape.width());
  const double rest = std::ceil((segment - whole * shape.width()) / shape.lanes);
  const double masked_vector = kMaskedShare * bundle / shape.pieces;
  const double per_segment = whole * bundle + rest * masked_vector + segment_cost(form.quotients);
  const std::function<bool(const Op*)> gathers = [&](const Op* op) {
    if (op->form() == Form::Access) return op->index()->type.is_vector();
    if (op->is(GatherWords)) return true;
    if (op->is_likely()) return std::ranges::any_of(op->regions[0]->ops, gathers);
    return !(runs.contains(op) && runs.at(op).is_aside) &&
           std::ranges::any_of(op->regions, [&](const Region* each) {
             return std::ranges::any_of(each->ops, gathers);
           });
  };
  const auto is_work = [&](const Op& op) {
    return op.is_loop() && !(runs.contains(&op) && runs.at(&op).is_aside);
  };
  const auto is_look_up = [](const Op& op) { return op.is(Permute); };
  return {per_segment * trips / std::max(segment, 1.0) +
              kLaneReductionCost * static_cast<double>(form.reductions.size()),
          gathers(&sample),
          contains(sample, is_look_up),
          masked_vector,
          contains(sample,
                   [&](const Op& op) {
                     return op.is_loop() && !contains(op.body(), is_work) && gathers(&op);
                   }),
          std::ranges::any_of(runs, [](const auto& entry) {
            return entry.second.is_aside &&
                   contains(*entry.first, [](const Op& op) { return op.is(Shuffle); });
          })};
}

/// Programs that each walk a row gather in every step, which only pays if there are several.
std::int64_t Planner::fewest_programs(const Op& loop, const Trial& trial, int lanes) {
  const std::optional<TaskAxis> over = task_axis(loop);
  const bool is_grid = over && over->threads == 1;
  if (!is_grid || !(trial.gathers || trial.stages) ||
      !contains(loop.body(), std::mem_fn(&Op::is_loop))) {
    return 0;
  }
  const CostModel scalar(target_, [&](const Op& inner) { return plan(inner).cost; });
  const double break_even = std::ceil(trial.masked_vector / scalar.iteration(loop));
  return static_cast<std::int64_t>(std::min<double>(break_even, lanes));
}

void Planner::try_shapes(const Op& loop, VectorForm form, std::int64_t safe_width, LoopPlan& plan) {
  const auto uniformity = analysis::Uniformity::among_iterations(loop);
  const auto moves = [&](const Op& op) {
    return op.form() == Form::Access &&
           (uniformity.varies(op.index()) || uniformity.varies(op.value()));
  };
  const bool all_alike = is_kind(loop, LoopKind::Programs) &&
                         (uses_.count(loop.body().arguments[0]) == 0 || !contains(loop, moves));
  plan.obstacle = all_alike ? "they all do the same" : "vectors would cost more";
  if (all_alike) return;

  // Gives whether the form still gathers, and so leaves something to gain.
  const auto consider = [&](int lanes) {
    const double trips = short_trips(loop).value_or(most_trips(loop, facts_));
    const double length = std::min(trips, expected_segment(form.quotients));
    while (lanes > kFewestLanes && (lanes >= 2 * length || lanes > safe_width ||
                                    lanes * private_bytes(loop) > kPrivateBytesAllowed)) {
      lanes /= 2;
    }
    BundleShape& shape = form.shape = {lanes, most_pieces(loop, uniformity, lanes)};
    while (shape.pieces > 1 && ((lanes > target_.lanes() && shape.width() > kWidestNarrowBundle &&
                                 !contains(loop.body(), std::mem_fn(&Op::is_loop))) ||
                                shape.width() > length || shape.width() > safe_width))
      shape.pieces /= 2;
    // Rows may be short, and what their two edges leave of them should still fill whole bundles.
    if (!contains(loop.body(), is_slow) && VectorLoop::has_first_edge(loop, form, facts_))
      shape.pieces = std::min(shape.pieces, 2);
    Trial trial = try_form(loop, uniformity, form, plan.trips);
    // Gathers leave nothing for more vectors in flight to hide, unless they are a small part.
    // A loop that leaps through memory still gains from longer runs.
    if (trial.mostly_gathers && shape.pieces > 1 && !leaps(loop, uniformity)) {
      const int pieces = std::exchange(shape.pieces, 1);
      const Trial single = try_form(loop, uniformity, form, plan.trips);
      if (trial.cost < kWorthMorePieces * single.cost) {
        shape.pieces = pieces;
      } else {
        trial = single;
      }
    }
    // A narrower bundle leaves registers for more rows, and keeps less in the cache.
    while (shape.pieces > 1 &&
           contains(loop.body(), [](const Op& op) { return task_axis(op).has_value(); })) {
      shape.pieces /= 2;
      const Trial narrower = try_form(loop, uniformity, form, plan.trips);
      if (narrower.cost >= trial.cost) {
        shape.pieces *= 2;
        break;
      }
      trial = narrower;
    }
    // Across rows, each lane of a gather or a scatter has a cache line and a page of its
    // own.
    if (trial.gathers && task_axis(loop) && !is_kind(loop, LoopKind::Programs))
      trial.cost *= kAcrossRowsShare;
    if (plan.vector_cost == 0 || trial.cost < plan.vector_cost) plan.vector_cost = trial.cost;
    if (trial.cost < plan.cost || (!plan.form && hint_of(loop) == true)) {
      plan.cost = trial.cost;
      plan.form = form;
      plan.gathers = trial.gathers;
      plan.fewest_programs = fewest_programs(loop, trial, lanes);
    }
    return trial.gathers;
  };
  const auto consider_wider = [&] {
    const int bytes = narrowest_bytes(loop, uniformity);
    for (int lanes = 2 * target_.lanes(); lanes * bytes <= target_.vector_bytes; lanes *= 2) {
      if (consider(lanes)) return;
    }
  };
  const bool gathers = consider(target_.lanes());
  if (!gathers) consider_wider();
  // Narrower vectors may fit a row that wide ones straddle.
  while (gathers && form.shape.lanes > kFewestLanes && consider(form.shape.lanes / 2)) {
  }
  form.quotients = find_quotients(loop, facts_);
  if (!gathers && std::ranges::all_of(form.quotients, &Quotient::power_of_two)) return;
  if (!form.quotients.empty() && !consider(target_.lanes())) consider_wider();
}

void Planner::try_uniform_factors(const Op& loop, LoopPlan& plan) {
  const int terms = count_long_products(loop);
  if (terms == 0) return;
  VectorForm form = *plan.form;
  form.combines_pieces = true;
  const Trial trial =
      try_form(loop, analysis::Uniformity::among_iterations(loop), form, plan.trips);
  // A look-up table has its uniform factors built in, and so gains nothing.
  const bool shares = trial.cost < plan.cost;
  if (!shares && !trial.looks_up) return;
  if (shares) {
    plan.cost = trial.cost;
    plan.form = std::move(form);
  }
  // Long products leave the loop short of registers, not of work in flight. Unroll-and-jam keeps an
  // operand of each term alive, and a table's index too, so they get a quarter of the registers.
  const int operands = shares ? terms : terms + 1;
  int& pieces = plan.form->shape.pieces;
  while (pieces > 2 && pieces * operands > target_.vector_registers / 4) pieces /= 2;
}

LoopPlan Planner::make_plan(const Op& loop) {
  LoopPlan plan;
  if (is_kind(loop, LoopKind::SimdGroups)) {
    plan.form = VectorForm{.shape = {target_.lanes(), kSimdGroupSize / target_.lanes()}};
    return plan;
  }
  const CostModel scalar(target_, [&](const Op& inner) { return this->plan(inner).cost; });
  const double iteration = scalar.iteration(loop);
  plan.trips = expected_trips(loop, facts_);
  if (is_kind(loop, LoopKind::Programs)) {
    const std::optional<TaskAxis> over = task_axis(loop);
    const double fewest = over && over->threads > 1 ? kFewestMergedThreads : kFewestPrograms;
    plan.trips = std::clamp(std::floor(kInstructionsInATask / iteration), fewest, plan.trips);
  }
  plan.cost = plan.scalar_cost = plan.trips * iteration;
  VectorForm form;
  std::int64_t safe_width = INT64_MAX;
  plan.obstacle = find_obstacle(loop, form, safe_width);
  if (plan.obstacle.empty()) try_shapes(loop, std::move(form), safe_width, plan);
  if (plan.form) try_uniform_factors(loop, plan);
  return plan;
}

}  // namespace lanewise::passes::cpu::vectorizer
