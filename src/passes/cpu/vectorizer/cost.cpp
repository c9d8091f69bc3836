#include "passes/cpu/vectorizer/cost.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/affine.h"
#include "ir/constant.h"
#include "support/limits.h"

namespace lanewise::passes::cpu::vectorizer {

using namespace ir;
using enum Opcode;

namespace {

constexpr double kProgramsInATask = 1024;
/// No multiple of a vector, since a length that nobody knows leaves a tail.
constexpr double kUnknownForTrips = 100;
constexpr double kWhileTrips = 16;
/// As of a sparse matrix's row, a node's edges or a cell's particles.
constexpr double kStoredTrips = 24;
/// Where threads take turns through a row, each has few.
constexpr double kStridedTrips = 8;
constexpr int kDeepestBound = 6;
constexpr int kByteShuffleShare = 4;
/// Four cycles of latency, in which two instructions a cycle could have run.
constexpr double kCarriedFloatCost = 8;
constexpr double kInstructionsInACycle = 2;
/// Of a branch that data decides, on average.
constexpr double kMispredictionCost = 8;
constexpr double kLoadLatency = 5;
constexpr double kGatherLatency = 70;
constexpr std::size_t kMostChasedValues = 6;
/// For each lane. It includes the cache lines that a gather keeps in play.
constexpr double kGatherCost = 2;
constexpr double kFarScatterCost = 4;
/// A loop with a long step finds each iteration's data in another cache line.
constexpr double kNewCacheLineCost = 4;
/// Half of a usual second-level cache, and a vector from beyond it.
constexpr std::int64_t kCachedBytes = 512 << 10;
constexpr double kUncachedCost = 8;
/// Scalar integer work mostly disappears into addressing modes and idle ports.
constexpr double kScalarIntegerShare = 0.25;

/// Whether one thread takes just one side, and either as likely. A bundle mostly takes both.
bool chooses_by_data(const Op& branch) {
  const Op* test = branch.operands[0]->producer;
  return test != nullptr && test->form() != Form::MaskQuery && comes_from_memory(test->result());
}

/// Cycles from the start of an iteration until its next carried value is known, if that waits for a
/// load whose address follows from the last, as in a search or a table-driven hash. Otherwise 0.
double chase_latency(const Op& loop, std::size_t position) {
  struct Wait {
    double cycles = 0;
    bool loads = false;
  };
  std::unordered_map<const Value*, Wait> waits{{loop.body().carried()[position], {}}};
  const std::function<void(const Region&)> follow = [&](const Region& region) {
    for (const Op* op : region.ops) {
      Values inputs = op->operands;
      for (const Region* inner : op->regions) {
        follow(*inner);
        inputs.insert(inputs.end(), inner->yields.begin(), inner->yields.end());
      }
      std::optional<Wait> wait;
      for (const Value* input : inputs) {
        const auto known = waits.find(input);
        if (known != waits.end() && (!wait || known->second.cycles > wait->cycles))
          wait = known->second;
      }
      if (!wait || op->results.empty()) continue;
      const bool loads = (op->is(Load) || op->is(GatherWords)) && waits.contains(op->index());
      const bool is_vector = op->result()->type.is_vector();
      wait->loads |= loads;
      wait->cycles += !loads ? 1 : is_vector ? kGatherLatency : kLoadLatency;
      for (const Value* result : op->results) waits[result] = *wait;
    }
  };
  follow(loop.body());
  const Wait wait = waits[loop.body().yields[position]];
  return wait.loads ? wait.cycles : 0;
}

}  // namespace

std::vector<Clamped> readings(Value* value, Opcode clamp) {
  const Op* op = made_by(value, clamp);
  if (op == nullptr) return {{value, nullptr}};
  return {{op->operands[0], op->operands[1]}, {op->operands[1], op->operands[0]}};
}

bool comes_from_memory(const Value* value, int depth) {
  const Op* op = value->producer;
  if (op == nullptr || depth == kDeepestBound) return false;
  const auto is_loaded = [&](const Value* source) { return comes_from_memory(source, depth + 1); };
  return op->is(Load) || std::ranges::any_of(op->operands, is_loaded) ||
         (op->is(If) && std::ranges::any_of(sides_of(value), is_loaded));
}

std::optional<double> short_trips(const Op& loop) {
  if (!loop.is(For) || loop.loop_kind() != LoopKind::Sequential) return std::nullopt;
  const std::int64_t step = constant_integer(loop.step()).value_or(0);
  if (step <= 0) return std::nullopt;
  analysis::AffineValues values;
  for (const Clamped& start : readings(loop.start(), Max)) {
    for (const Clamped& stop : readings(loop.stop(), Min)) {
      const analysis::Affine length = values.of(stop.value) - values.of(start.value);
      if (length.terms.empty() && !start.value->is_constant)
        return std::max<double>(static_cast<double>(range_length(0, length.constant, step)), 1);
    }
  }
  if (comes_from_memory(loop.start()) && comes_from_memory(loop.stop())) return kStoredTrips;
  return std::nullopt;
}

double most_trips(const Op& loop, const analysis::Facts& facts) {
  if (const auto exact = constant_trip_count(loop)) return static_cast<double>(*exact);
  const std::int64_t step = facts.range(loop.step()).low;
  if (step <= 0 || loop.loop_kind() == LoopKind::Programs) return INT32_MAX;
  const std::int64_t trips =
      range_length(facts.range(loop.start()).low, facts.range(loop.stop()).high, step);
  return static_cast<double>(std::clamp<std::int64_t>(trips, 1, INT32_MAX));
}

double expected_trips(const Op& loop, const analysis::Facts& facts) {
  if (loop.is(While)) return kWhileTrips;
  if (loop.loop_kind() == LoopKind::Programs) return kProgramsInATask;
  if (const auto exact = constant_trip_count(loop)) return static_cast<double>(*exact);
  if (const auto trips = short_trips(loop)) return std::min(*trips, kUnknownForTrips);
  if (loop.loop_kind() == LoopKind::Sequential && !loop.start()->is_constant &&
      constant_integer(loop.step()) >= kSimdGroupSize) {
    return std::min(most_trips(loop, facts), kStridedTrips);
  }
  // A side of a triangle, as in `range(k)` within a loop over `k`, is half as long on average.
  analysis::AffineValues values;
  const bool is_level =
      values.all_unknowns(values.of(loop.stop()) - values.of(loop.start()), [](const Value* each) {
        const Op* owner =
            each->producer == nullptr && each->region != nullptr ? each->region->owner : nullptr;
        return owner == nullptr || !owner->is(For) || owner->loop_kind() != LoopKind::Sequential;
      });
  return std::clamp(most_trips(loop, facts) / (is_level ? 1 : 2), 1.0, kUnknownForTrips);
}

double CostModel::registers(Type type) const {
  if (type.scalar == Scalar::Bool && type.lanes > target_.lanes()) return 1;
  const int bytes = type.scalar == Scalar::Bool ? 4 : byte_size(type.scalar);
  return std::max(1, type.lanes * bytes / target_.vector_bytes);
}

double CostModel::of_access(const Op& op) const {
  const Type type = op.value()->type;
  if (op.has(kAtomic | kReduces))
    return op.buffer()->producer != nullptr || op.is_owned() ? 3 : info(op.opcode).cost;
  const bool is_far = op.is(Store) && op.buffer()->producer == nullptr;
  if (op.index()->type.is_vector()) return (is_far ? kFarScatterCost : kGatherCost) * type.lanes;
  const bool emulated = op.mask()->type.is_vector() && !target_.can_mask(byte_size(type.scalar));
  const Op* array = op.buffer()->producer;
  const bool misses = array != nullptr && array->form() == Form::Array &&
                      array->numbers[0] * byte_size(type.scalar) > kCachedBytes;
  return registers(type) * (misses ? kUncachedCost : 1) + (emulated ? 2 : 0);
}

double CostModel::of(const Op& op) const {
  if (op.is_loop()) return loop_cost_(op);
  if (op.is_likely()) return 1 + of(*op.regions[0]);
  if (op.is(If)) {
    const double both = of(*op.regions[0]) + of(*op.regions[1]);
    return 1 + (chooses_by_data(op) ? std::min(both, both / 2 + kMispredictionCost) : both);
  }
  if (op.form() == Form::Access) return of_access(op);
  if (op.is(GatherWords)) return kGatherCost * op.result()->type.lanes;
  // A load can broadcast by itself.
  if (op.is(Splat) && made_by(op.operands[0], Load) != nullptr &&
      byte_size(op.result()->type.scalar) >= 4)
    return 0;
  const double cost = info(op.opcode).cost;
  if (op.results.empty() || op.result()->type.is_buffer()) return cost;
  const Type type = op.result()->type;
  if (!type.is_vector() && !is_float(type.scalar) && cost <= 2) return cost * kScalarIntegerShare;
  // Bytes cross from one 16-byte part of a register to another only in several steps.
  if (op.is(Shuffle) && byte_size(type.scalar) == 1)
    return std::max(1, type.lanes * type.lanes / (kByteShuffleShare * target_.vector_bytes));
  const double widest =
      std::max(registers(type), op.operands.empty() ? 1 : registers(op.operands.back()->type));
  return cost * widest;
}

double CostModel::of(const Region& region) const {
  double cost = 0;
  for (const Op* op : region.ops) {
    if (op->is(Fail)) return 0;
    cost += of(*op);
  }
  return cost;
}

double CostModel::iteration(const Op& loop) const {
  const bool leaps = loop.is(For) && constant_integer(loop.step()) >= kElementsInACacheLine;
  double cost = leaps ? kNewCacheLineCost : 1;
  for (const Region* region : loop.regions) cost += of(*region);
  for (std::size_t at = 0; at < std::min(loop.results.size(), kMostChasedValues); ++at) {
    if (is_integer(loop.results[at]->type.scalar))
      cost = std::max(cost, kInstructionsInACycle * chase_latency(loop, at));
  }
  const auto is_a_float = [](const Value* value) { return is_float(value->type.scalar); };
  return std::ranges::any_of(loop.results, is_a_float) ? std::max(cost, kCarriedFloatCost) : cost;
}

}  // namespace lanewise::passes::cpu::vectorizer
