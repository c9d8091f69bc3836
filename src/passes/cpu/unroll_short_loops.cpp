#include "passes/cpu/unroll_short_loops.h"

#include <unordered_map>

#include "ir/constant.h"
#include "ir/rewriter.h"
#include "ir/simplifier.h"
#include "passes/common/remove_dead_code.h"

namespace lanewise::passes::cpu {
namespace {

using namespace ir;

struct Limits {
  std::int64_t trips;
  double size;  ///< Instructions after unrolling.
  bool is_early;
};
constexpr Limits kShort{16, 160, false};
constexpr Limits kTiny{4, 600, true};
constexpr double kBranchSize = 8;
constexpr double kPlainUpdateSize = 3;
constexpr double kAddressSize = 0.125;

/// A small local array is a few variables, once each index into it is a constant.
constexpr std::int64_t kLongestArrayOfVariables = 32;

bool walks_small_array(const Op& loop) {
  return contains(loop, [](const Op& op) {
    return op.form() == Form::Access && op.buffer()->producer != nullptr &&
           is_small_local_array(*op.buffer()->producer) && !op.index()->is_constant;
  });
}

class Unroller : public Rewriter {
 public:
  Unroller(Builder& builder, Limits limits) : Rewriter(builder), limits_(limits) {}

 private:
  /// The size of an op once the loops in it are unrolled. A loop that stays counts as too large.
  double size(const Op& op) {
    if (op.regions.empty()) {
      const bool is_gather = op.form() == Form::Access && op.index()->type.is_vector();
      // Once the lanes have vectors of their own, what is left on scalars is addresses.
      const bool is_free = !limits_.is_early && op.has(kPure) && op.result()->type == kInt &&
                           info(op.opcode).cost == 1;
      if (op.is_owned()) return kPlainUpdateSize;
      return is_free ? kAddressSize : is_gather ? op.index()->type.lanes : info(op.opcode).cost;
    }
    if (const auto known = sizes_.find(&op); known != sizes_.end()) return known->second;
    double total = op.is(Opcode::If) ? kBranchSize : 1;
    for (const Region* region : op.regions) {
      for (const Op* inner : region->ops) total += size(*inner);
    }
    if (op.is_loop()) {
      std::int64_t most = limits_.trips;
      std::int64_t trips = most + 1;
      if (limits_.is_early && op.is(Opcode::For) && walks_small_array(op)) {
        // As in `range(i + 1, 9)`, whose start is a constant once the outer loop is unrolled.
        most = kLongestArrayOfVariables;
        trips = std::max<std::int64_t>(constant_integer(op.stop()).value_or(most + 1), 1);
      }
      trips = constant_trip_count(op).value_or(trips);
      total = trips <= most ? total * static_cast<double>(trips) : limits_.size + 1;
    }
    return sizes_[&op] = std::min(total, limits_.size + 1);
  }

  void rewrite(const Op& op) override {
    if (!op.is(Opcode::For)) return copy(op);
    Op known = op;
    if (limits_.is_early) known.operands = lookup(op.operands);
    const auto trips = constant_trip_count(known);
    if (!trips || (*trips > 1 && size(op) > limits_.size) ||
        *trips > (limits_.is_early ? kLongestArrayOfVariables : kShort.trips))
      return copy(op);
    if (limits_.is_early &&
        (op.loop_kind() != LoopKind::Sequential || contains(op, having(kEffect)))) {
      return copy(op);
    }
    Values carried = lookup(op.initial());
    Value* index = known.start();
    for (std::int64_t trip = 0; trip < *trips; ++trip) {
      carried = inline_iteration(op, index, carried);
      index = build.add(index, known.step());
    }
    bind(op.results, carried);
  }

  Limits limits_;
  std::unordered_map<const Op*, double> sizes_;
};

}  // namespace

bool is_small_local_array(const Op& op) {
  return op.is(Opcode::LocalArray) && op.numbers[0] <= kLongestArrayOfVariables;
}

void unroll_short_loops(Function& function) {
  ir::Simplifier builder(function);
  Unroller(builder, kShort).run();
}

void unroll_tiny_loops(Function& function) {
  const auto is_tiny = [](const Op& op) {
    return constant_trip_count(op).value_or(INT64_MAX) <= kLongestArrayOfVariables;
  };
  if (!contains(*function.body, is_tiny)) return;
  remove_dead_arithmetic(function);
  ir::Simplifier builder(function);
  Unroller(builder, kTiny).run();
}

}  // namespace lanewise::passes::cpu
