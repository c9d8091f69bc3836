#include "passes/cpu/gather_reductions.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/memory.h"
#include "analysis/uses.h"
#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/cpu/loop_over_programs.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;
using enum Opcode;

/// Owners take turns at stretches of 2 to this power elements, so that all get busy and idle ones.
constexpr int kOwnedRunBits = 10;
/// Each takes scratch memory for the most bins, of which only the used part is ever touched.
constexpr std::size_t kMostBinnedTensors = 4;
/// Clearing and scanning this many bins takes about as long as one atomic.
constexpr std::int64_t kBinsPerUpdate = 4;
constexpr std::int64_t kUnknownTrips = 256;
constexpr std::int64_t kMostUpdates = kMostBins / kBinsPerUpdate;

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

class Gatherer : public Rewriter {
 public:
  explicit Gatherer(Builder& builder)
      : Rewriter(builder), old_(*builder.function.body), uses_(builder.function) {}

  void gather_function(Updates& updates) {
    build.region = build.function.body = build.function.new_region(nullptr, nullptr);
    find_updates(old_, 1);
    describe(updates);
    inline_region(old_);
    Value* zero = build.integer(0);
    for (const auto& [update, value, is_used] : totals_) {
      flush(*update, lookup(update->index()), build.load(value, zero), build.load(is_used, zero));
    }
    for (const Bins& bins : bins_) flush(bins);
  }

 private:
  static bool accumulates(const Bins& bins) {
    return reduction_of(*bins.update) == ReduceSum &&
           byte_size(bins.update->value()->type.scalar) >= 4;
  }

  void describe(Updates& updates) const {
    const std::vector<Parameter>& parameters = build.function.parameters;
    for (std::size_t at = 0; at < parameters.size(); ++at) {
      contains(old_, [&](const Op& op) {
        if (!op.has(kAtomic | kReduces) || op.buffer() != parameters[at].value) return false;
        updates.atomically.push_back(at);
        if (const Bins* bins = bins_of(op); bins != nullptr && accumulates(*bins)) {
          updates.accumulators.push_back(at);
        }
        return true;
      });
    }
    updates.only_accumulates = totals_.empty() && !contains(old_, [&](const Op& op) {
                                 if (!op.has(kWrites) || op.buffer()->producer != nullptr)
                                   return op.is(Report);
                                 return bins_of(op) == nullptr || !accumulates(*bins_of(op));
                               });
  }

  Value* has_owner() { return build.less(build.integer(0), build.make(TaskOwners, kInt)); }

  Values add_if_owned(const Op& update) {
    const auto word = [&](Value* value) { return build.cast(value, Scalar::UInt32); };
    const Values operands = lookup(update.operands);
    Value* index = word(operands.back());
    Value* run = build.apply(Shr, {index, build.integer(index->type, kOwnedRunBits)});
    Value* last = word(build.sub(build.make(TaskOwners, kInt), build.integer(1)));
    Value* is_mine = build.equal(build.bit_and(run, last), word(build.make(TaskOwner, kInt)));
    build.when(is_mine, [&] { build.append(ReduceSum, operands, {}, {}, std::string(kOwned)); });
    return {};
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
    if (is_half(element) || build.function.parameter_of(op.buffer()) == nullptr) return false;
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
             return analysis::overlap(build.function, other.buffer(), tensor) !=
                    analysis::Overlap::None;
           });
  }

  Value* identity(const Op& update) {
    const Type type = total_type(update);
    return build.function.constant(type, identity_bits(combiner(update.opcode), type.scalar));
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
    build.for_loop(build.integer(0), bins.count, build.integer(1), {},
                   [&](Value* bin, const Values&) {
                     visit(bin);
                     return Values{};
                   });
  }

  void flush(const Op& update, Value* index, Value* total, Value* is_used) {
    Value* value = build.cast(total, update.value()->type.scalar);
    build.append(reduction_of(update), {update.buffer(), is_used, value, index});
  }

  void flush(const Bins& bins) {
    for_each_bin(bins, [&](Value* bin) {
      Value* total = build.load(bins.values, bin);
      const Scalar bits = integer_of_size(byte_size(total->type.scalar), false);
      Value* untouched = build.bitcast(identity(*bins.update), bits);
      flush(*bins.update, bin, total, build.not_equal(build.bitcast(total, bits), untouched));
    });
  }

  void reduce_into(Value* array, Value* index, const Op& update) {
    Value* value = build.cast(lookup(update.value()), array->type.scalar);
    build.append(reduction_of(update), {array, lookup(update.mask()), value, index});
  }

  void rewrite(const Op& op) override {
    Value* zero = build.integer(0);
    if (const auto position = total_positions_.find(&op); position != total_positions_.end()) {
      const Total& total = totals_[position->second];
      reduce_into(total.value, zero, op);
      build.store(total.is_used, zero, build.boolean(true), lookup(op.mask()));
    } else if (const Bins* bins = bins_of(op)) {
      const auto privately = [&] {
        reduce_into(bins->values, lookup(op.index()), op);
        return Values{};
      };
      const auto directly = [&] {
        build.append(reduction_of(op), lookup(op.operands));
        return Values{};
      };
      const auto shared = [&] {
        return build.branch(build.less(zero, bins->count), privately, directly);
      };
      build.branch(
          accumulates(*bins) ? has_owner() : build.boolean(false), [&] { return add_if_owned(op); },
          shared);
    } else {
      copy(op);
    }
  }

  const Region& old_;
  analysis::Uses uses_;
  std::unordered_map<const Value*, bool> can_wait_;
  std::vector<Total> totals_;
  std::unordered_map<const Op*, std::size_t> total_positions_;
  std::vector<Bins> bins_;
};

}  // namespace

void gather_reductions(Function& function, Updates& updates) {
  if (!contains(*function.body, having(kReduces | kAtomic))) return;
  ir::Simplifier builder(function);
  Gatherer(builder).gather_function(updates);
}

}  // namespace lanewise::passes::cpu
