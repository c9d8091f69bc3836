#include "analysis/uniformity.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "ir/constant.h"
#include "ir/written_buffers.h"
#include "support/limits.h"

namespace lanewise::analysis {

using namespace ir;
using enum Opcode;

bool needs_lock_step(const Op& op) {
  return op.has(kSimdWide) || touches_matrices(op);
}

bool may_spin(const Op& op) {
  return contains(op,
                  [](const Op& loop) { return loop.is(While) && contains(loop, having(kAtomic)); });
}

bool may_be_cut_short(const Op& op) {
  constexpr std::int64_t kShortLoop = 64;
  if (!op.is(For)) return op.is(While);
  return constant_trip_count(op).value_or(kShortLoop + 1) > kShortLoop;
}

namespace {

/// Whether the op divides the thread's index by a whole number of SIMD groups.
bool counts_groups(const Op& op) {
  if (op.form() != Form::Binary || made_by(op.operands[0], ThreadIndex) == nullptr) return false;
  const std::int64_t amount = constant_integer(op.operands[1]).value_or(0);
  if (op.is(Shr)) return amount >= 5;
  return op.is(FloorDiv) && amount > 0 && amount % kSimdGroupSize == 0;
}

bool on_no_op(const Op& /*op*/) {
  return false;
}

}  // namespace

/// Spreads variation through data and control flow until nothing changes.
class Uniformity::Solver {
 public:
  using Test = std::function<bool(const Op&)>;
  struct Rules {
    /// Whether an op gives varying results, given what is known so far.
    std::function<bool(const Uniformity& known, const Op& op)> gives_varying;
    /// Whether some may leave a loop before its condition says so.
    Test ends_apart = on_no_op;
    /// If set, idle threads walk along through the ops for which it holds, and so what such an op
    /// carries varies if it diverges. Any other op is taken as a whole.
    Test is_walked_by_all;
    bool shares_matrices = false;
    /// Whether they may enter a loop at different iterations, if its start varies.
    Test starts_apart = on_no_op;
  };

  explicit Solver(Rules rules, bool spins = false) : rules_(std::move(rules)) {
    known_.spins_ = spins;
  }

  Uniformity solve(const Region& region) {
    for (const Value* argument : region.arguments) mark(argument);
    do {
      changed_ = false;
      visit(region, false);
    } while (changed_);
    return std::move(known_);
  }

 private:
  void mark(const Value* value) {
    if (known_.varies(value) || (rules_.shares_matrices && value->type.is_matrix())) return;
    if (value->id >= known_.varying_.size()) known_.varying_.resize(value->id + 1);
    known_.varying_[value->id] = true;
    changed_ = true;
  }

  void visit(const Region& region, bool is_divergent) {
    const auto gives_varying = [&](const Op& op) { return rules_.gives_varying(known_, op); };
    for (const Op* op : region.ops) {
      if (op->has(kProgramWide)) continue;
      bool varies = false;
      if (!op->regions.empty() && (!rules_.is_walked_by_all || rules_.is_walked_by_all(*op))) {
        visit_control(*op, is_divergent);
      } else if (rules_.is_walked_by_all) {
        varies = (is_divergent && !op->has(kPure)) || contains(*op, gives_varying);
        if (varies) known_.per_thread_.insert(op);
      } else {
        varies = !op->results.empty() && gives_varying(*op);
      }
      if (!varies) continue;
      for (const Value* result : op->results) mark(result);
    }
  }

  void visit_control(const Op& op, bool is_divergent) {
    const bool diverges = known_.diverges(op);
    const bool idles = rules_.is_walked_by_all && diverges;
    if (op.is(For) && (idles || known_.varies(op.start()) || known_.varies(op.step()))) {
      mark(op.body().arguments[0]);
    }
    for (const Region* region : op.regions) visit(*region, is_divergent || diverges);
    const bool parts = diverges || rules_.ends_apart(op);
    const bool is_staggered = rules_.starts_apart(op) && known_.varies(op.start());
    for (std::size_t at = 0; at < op.results.size(); ++at) {
      const auto [other, last] = op.incoming(at);
      const bool differs = idles || is_staggered || known_.spins_ || other->type.is_matrix() ||
                           known_.varies(other) || known_.varies(last);
      if (differs || parts) mark(op.results[at]);
      if (!differs || op.is(If)) continue;
      for (const Region* region : op.regions) mark(region->carried()[at]);
    }
  }

  Rules rules_;
  Uniformity known_;
  bool changed_ = false;
};

Uniformity Uniformity::among_threads(const Function& function, std::array<int, 3> threads) {
  const bool has_atomics = contains(*function.body, having(kAtomic | kReduces));
  const auto gives_varying = [&](const Uniformity& known, const Op& op) {
    if (op.is(LocalId)) return threads.at(op.numbers[0]) > 1;
    if (op.is(SimdGroupId)) return threads[0] * threads[1] * threads[2] > kSimdGroupSize;
    return op.has(kPerThread | kAtomic | kSimdWide) || op.is(Iota) ||
           (op.is(Load) && has_atomics) || known.any_varies(op.operands);
  };
  return Solver({gives_varying}).solve(*function.body);
}

Uniformity Uniformity::among_lanes(const Function& function) {
  const auto gives_varying = [](const Uniformity& known, const Op& op) {
    if (op.form() == Form::Collective || counts_groups(op)) return false;
    if (op.is(SimdBroadcast)) return known.varies(op.operands[0]);
    return !op.has(kPure) || op.has(kPerThread) || known.any_varies(op.operands);
  };
  return Solver({gives_varying, may_be_cut_short}).solve(*function.body);
}

Uniformity Uniformity::among_iterations(const Op& loop) {
  const auto gives_varying = [](const Uniformity& known, const Op& op) {
    return known.spins() || op.has(kAtomic) || op.form() == Form::Array ||
           op.form() == Form::Exchange ||
           (op.form() != Form::Collective && known.any_varies(op.operands));
  };
  // The vectoriser may count a window from where it would start without its clamps.
  const auto is_clamped = [](const Op& op) {
    return op.is(For) &&
           (made_by(op.start(), Max) != nullptr || made_by(op.stop(), Min) != nullptr);
  };
  const Solver::Rules rules{
      .gives_varying = gives_varying, .shares_matrices = true, .starts_apart = is_clamped};
  return Solver(rules, may_spin(loop)).solve(loop.body());
}

Uniformity Uniformity::across_barriers(const Function& function, bool on_gpu) {
  const WrittenBuffers written(function, *function.body);
  const bool has_atomics = contains(*function.body, having(kAtomic));
  const auto gives_varying = [&](const Uniformity& known, const Op& op) {
    if (op.has(kPerThread | kWrites) || op.is(Report) || needs_lock_step(op)) return true;
    if (on_gpu && may_be_cut_short(op)) return true;
    // Without a race, only an atomic lets memory change between two threads' loads.
    if (op.is(Load) && has_atomics && written.may_change(op.buffer())) return true;
    // A check's last operand only says which thread failed.
    const auto yields_varying = [&](const Region* each) { return known.any_varies(each->yields); };
    return known.any_varies(
               std::span(op.operands).first(op.operands.size() - (op.is_check() ? 1 : 0))) ||
           std::ranges::any_of(op.regions, yields_varying);
  };
  // SIMD groups may notice a request to stop at different iterations.
  const auto ends_apart = [](const Op& op) { return may_be_cut_short(op) && !synchronizes(op); };
  return Solver({gives_varying, ends_apart, on_gpu ? holds_meeting : synchronizes})
      .solve(*function.body);
}

bool Uniformity::any_varies(std::span<Value* const> values) const {
  return std::ranges::any_of(values, [&](const Value* value) { return varies(value); });
}

bool Uniformity::diverges(const Op& op) const {
  if (op.is(If)) return varies(op.operands[0]);
  if (op.is(For)) return varies(op.start()) || varies(op.stop()) || varies(op.step());
  return op.is(While) && varies(op.regions[0]->yields[0]);
}

}  // namespace lanewise::analysis
