#include "passes/cpu/gather_reductions.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/uses.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "ir/written_buffers.h"
#include "passes/cpu/loop_over_programs.h"
#include "passes/cpu/ownership.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// Each takes scratch memory for the most bins, of which only the used part is ever touched.
constexpr std::size_t kMostBinnedTensors = 4;
/// Clearing and scanning this many bins takes about as long as one atomic.
constexpr std::int64_t kBinsPerUpdate = 4;
constexpr std::int64_t kUnknownTrips = 256;
constexpr std::int64_t kMostUpdates = kMostBins / kBinsPerUpdate;
/// Each keeps its index and value in registers until they are made.
constexpr std::size_t kMostUpdatesTogether = 16;
constexpr int kDeepestIndex = 6;

using Ops = std::vector<const Op*>;

/// One-element arrays. Memory is touched only if some thread asked, since its index is checked
/// then.
struct Total {
  const Op* update;
  Value* value;
  Value* is_used;
};

/// A total for each element of a tensor.
struct Bins {
  const Op* update;
  Value* values;
  Value* count;  ///< Zero if this task updates the tensor directly.
};

Opcode reduction_of(const Op& update) {
  if (update.has(kReduces)) return update.opcode;
  const Opcode kind = combiner(update.opcode);
  return kind == Add ? ReduceSum : kind == Max ? ReduceMax : ReduceMin;
}

/// Float32 sums and products gather in Float64, so that a long task loses no digits.
Type total_type(const Op& update) {
  const Scalar element = update.value()->type.scalar;
  const bool rounds = combiner(update.opcode) == Add || update.is(ReduceMul);
  return rounds && is_float(element) ? kFloat64 : Type::of(element);
}

/// Whether an index is a loop's, but for an offset or a wrap.
bool counts_up(const Value* index, int depth = 0) {
  const Op* op = index->producer;
  if (op == nullptr) return loop_of_index(index) != nullptr;
  const auto follows = [&](const Value* operand) { return counts_up(operand, depth + 1); };
  if (depth == kDeepestIndex) return false;
  if (op->is(Add)) return std::ranges::any_of(op->operands, follows);
  return (op->is(Sub) || op->is(Mod) || op->is(TruncRem) || op->is(Cast)) &&
         follows(op->operands[0]);
}

class Gatherer : public Rewriter {
 public:
  explicit Gatherer(Builder& builder)
      : Rewriter(builder), old_(*builder.function.body), uses_(builder.function) {}

  void gather_function(Updates& updates) {
    build.begin_body();
    find_updates(old_, 1);
    describe(updates);
    may_have_owners_ = updates.only_accumulates;
    find_runs(old_);
    inline_region(old_);
    Value* zero = build.integer(0);
    for (const auto& [update, value, is_used] : totals_) {
      flush(*update, lookup(update->index()), build.load(value, zero), build.load(is_used, zero));
    }
    for (const Bins& bins : bins_) flush(bins);
  }

 private:
  static bool accumulates(const Bins& bins) {
    const Opcode kind = combiner(bins.update->opcode);
    return (kind == Add || kind == Min || kind == Max || kind == Or) &&
           byte_size(bins.update->value()->type.scalar) >= 4;
  }

  void describe(Updates& updates) const {
    for (const Bins& bins : bins_) {
      const Parameter* tensor = build.function.parameter_of(bins.update->buffer());
      if (accumulates(bins))
        updates.accumulators.emplace_back(tensor - build.function.parameters.data(),
                                          combiner(bins.update->opcode));
    }
    updates.adds_rows = !contains(old_, [&](const Op& op) {
      return bins_of(op) != nullptr && accumulates(*bins_of(op)) && !counts_up(op.index());
    });
    updates.only_accumulates = totals_.empty() && !contains(old_, [&](const Op& op) {
                                 if (!op.has(kWrites) || op.buffer()->producer != nullptr)
                                   return op.is(Report);
                                 return bins_of(op) == nullptr || !accumulates(*bins_of(op));
                               });
  }

  Value* has_owner() { return build.less(build.integer(0), build.make(TaskOwners, kInt)); }

  /// The updates of a tensor within straight code wait for the last of them, so that one choice of
  /// the way serves them all.
  void find_runs(const Region& region) {
    std::vector<Ops> open(bins_.size());
    const auto close = [&](Ops& run) {
      if (!run.empty()) runs_[run.back()] = run;
      run.clear();
    };
    for (const Op* op : region.ops) {
      if (!op->regions.empty()) std::ranges::for_each(open, close);
      for (const Region* inner : op->regions) find_runs(*inner);
      const Bins* bins = bins_of(*op);
      if (bins == nullptr || total_positions_.contains(op)) continue;
      Ops& run = open[bins - bins_.data()];
      run.push_back(op);
      if (run.size() == kMostUpdatesTogether) close(run);
      Ops& steps = steps_[op];
      if (may_have_owners_) find_steps(op->value(), region, steps);
      if (std::ranges::none_of(steps, [](const Op* step) { return step->is(Load); })) steps.clear();
      put_off_.insert(steps.begin(), steps.end());
    }
    std::ranges::for_each(open, close);
  }

  /// The ops that serve only to compute `value`. A kernel that has owners changes no tensor that it
  /// loads, so they may run later, or not at all.
  void find_steps(const Value* value, const Region& region, Ops& steps) const {
    const Op* op = value->producer;
    if (op == nullptr || value->region != &region || uses_.count(value) != 1) return;
    if (!op->has(kPure) && !(op->is(Load) && op->buffer()->producer == nullptr)) return;
    for (const Value* operand : op->operands) find_steps(operand, region, steps);
    steps.push_back(op);
  }

  void compute_value(const Op& update) {
    for (const Op* step : steps_.at(&update)) {
      build.location = step->location;
      copy(*step);
    }
    build.location = update.location;
  }

  void add_plainly(const Op& update) {
    build.location = update.location;
    build.append(reduction_of(update), lookup(update.operands), {}, {}, std::string(kOwned));
  }

  void make_updates(const Bins& bins, const Ops& run) {
    const auto each = [&](const std::function<void(const Op&)>& make) {
      return [&run, make] {
        for (const Op* update : run) make(*update);
      };
    };
    const auto privately = [&] {
      Values values;
      for (const Op* update : run)
        values.push_back(build.cast(lookup(update->value()), bins.values->type.scalar));
      for (std::size_t at = 0; at < run.size(); ++at) {
        build.append(reduction_of(*run[at]),
                     {bins.values, lookup(run[at]->mask()), values[at], lookup(run[at]->index())});
      }
    };
    const auto directly = each([&](const Op& update) {
      build.location = update.location;
      build.append(reduction_of(update), lookup(update.operands));
    });
    // Launches whose speed rests on their additions mostly have an owner.
    const auto make_all = [&] {
      for (const Op* update : run) compute_value(*update);
      build.when(
          accumulates(bins) ? has_owner() : build.boolean(false),
          each([&](const Op& update) { add_plainly(update); }),
          [&] { build.when(build.less(build.integer(0), bins.count), privately, directly); },
          kLikely);
    };
    const auto make_own = each([&](const Op& update) {
      build.when(owns(build, lookup(update.index())), [&] {
        compute_value(update);
        add_plainly(update);
      });
    });
    build.when(may_have_owners_ ? build.less(build.make(TaskOwners, kInt), build.integer(2))
                                : build.boolean(true),
               make_all, make_own, kLikely);
  }

  /// `repeats` is about how often a program runs the region.
  void find_updates(const Region& region, std::int64_t repeats) {
    for (const Op* op : region.ops) {
      std::int64_t trips = op->is_loop() ? kUnknownTrips : 1;
      if (const std::optional<TaskAxis> over = task_axis(*op)) trips = over->threads;
      if (op->is(For)) trips = std::min(constant_trip_count(*op).value_or(trips), kMostUpdates);
      for (const Region* inner : op->regions) {
        find_updates(*inner, std::min(repeats * trips, kMostUpdates));
      }
      if (!is_update(*op) || !can_wait(op->buffer(), reduction_of(*op))) continue;
      const Region* index_home = op->index()->region;
      if (index_home == nullptr || index_home == &old_) {
        add_total(*op);
      } else if (!build.function.parameter_of(op->buffer())->strided) {
        add_bins(*op, repeats);
      }
    }
  }

  bool is_update(const Op& op) const {
    if (!op.has(kReduces | kAtomic) || op.is(AtomicCas) || op.is(AtomicExchange)) return false;
    const Scalar element = op.value()->type.scalar;
    if (is_narrow_float(element) || build.function.parameter_of(op.buffer()) == nullptr)
      return false;
    const bool regroups = op.is(AtomicAdd) && is_float(element);
    if (regroups && build.function.math == MathMode::Strict) return false;
    return op.results.empty() || uses_.count(op.result()) == 0;
  }

  /// Whether nothing in the kernel could tell when the tensor is updated.
  bool can_wait(const Value* tensor, Opcode reduction) {
    const auto [entry, is_new] = can_wait_.try_emplace(tensor);
    if (!is_new) return entry->second;
    return entry->second = !contains(old_, [&](const Op& other) {
             if (!other.has(kReads | kWrites)) return false;
             if (other.buffer() == tensor)
               return !is_update(other) || reduction_of(other) != reduction;
             return may_share_memory(build.function, other.buffer(), tensor);
           });
  }

  Value* identity(const Op& update) {
    return build.identity(combiner(update.opcode), total_type(update));
  }

  void add_total(const Op& update) {
    const Total total{&update, build.array(LocalArray, total_type(update).scalar, 1),
                      build.array(LocalArray, Scalar::Bool, 1)};
    build.store(total.value, build.integer(0), identity(update));
    build.store(total.is_used, build.integer(0), build.boolean(false));
    total_positions_[&update] = totals_.size();
    totals_.push_back(total);
  }

  void add_bins(const Op& update, std::int64_t repeats) {
    if (bins_of(update) != nullptr || bins_.size() == kMostBinnedTensors) return;
    Value* room = build.integer(repeats * kBinsPerUpdate);
    Value* most = build.integer(kMostBins);
    for (const int axis : {0, 1, 2}) {
      Value* programs = build.sub(build.query(TaskEnd, axis), build.query(TaskBegin, axis));
      room = build.min(build.mul(room, build.min(programs, most)), most);
    }
    Value* size = build.size(update.buffer());
    Bins bins{&update, build.array(LocalArray, total_type(update).scalar, kMostBins),
              build.select(build.less_equal(size, room), size, build.integer(0))};
    if (accumulates(bins)) bins.count = build.select(has_owner(), build.integer(0), bins.count);
    for_each_bin(bins, [&](Value* bin) { build.store(bins.values, bin, identity(update)); });
    bins_.push_back(bins);
  }

  const Bins* bins_of(const Op& op) const {
    if (op.form() != Form::Access) return nullptr;
    const auto found = std::ranges::find_if(
        bins_, [&](const Bins& bins) { return bins.update->buffer() == op.buffer(); });
    return found != bins_.end() ? &*found : nullptr;
  }

  void for_each_bin(const Bins& bins, const std::function<void(Value*)>& visit) {
    build.for_each(build.integer(0), bins.count, build.integer(1), visit);
  }

  void flush(const Op& update, Value* index, Value* total, Value* is_used) {
    Value* value = build.cast(total, update.value()->type.scalar);
    build.append(reduction_of(update), {update.buffer(), is_used, value, index});
  }

  void flush(const Bins& bins) {
    for_each_bin(bins, [&](Value* bin) {
      Value* total = build.load(bins.values, bin);
      Value* is_used = build.not_equal(build.bits_of(total), build.bits_of(identity(*bins.update)));
      flush(*bins.update, bin, total, is_used);
    });
  }

  void rewrite(const Op& op) override {
    Value* zero = build.integer(0);
    if (const auto position = total_positions_.find(&op); position != total_positions_.end()) {
      const Total& total = totals_[position->second];
      Value* value = build.cast(lookup(op.value()), total.value->type.scalar);
      build.append(reduction_of(op), {total.value, lookup(op.mask()), value, zero});
      build.store(total.is_used, zero, build.boolean(true), lookup(op.mask()));
    } else if (const Bins* bins = bins_of(op)) {
      if (const auto run = runs_.find(&op); run != runs_.end()) make_updates(*bins, run->second);
    } else if (!put_off_.contains(&op)) {
      copy(op);
    }
  }

  const Region& old_;
  analysis::Uses uses_;
  std::unordered_map<const Value*, bool> can_wait_;
  std::vector<Total> totals_;
  std::unordered_map<const Op*, std::size_t> total_positions_;
  std::vector<Bins> bins_;
  bool may_have_owners_ = false;
  std::unordered_map<const Op*, Ops> runs_;   ///< By the last of their updates.
  std::unordered_map<const Op*, Ops> steps_;  ///< By the update whose value they compute.
  std::unordered_set<const Op*> put_off_;     ///< All those steps.
};

}  // namespace

void gather_reductions(Function& function, Updates& updates) {
  if (!contains(*function.body, having(kReduces | kAtomic))) return;
  ir::Simplifier builder(function);
  Gatherer(builder).gather_function(updates);
}

}  // namespace lanewise::passes::cpu
