#pragma once

#include <functional>

#include "analysis/facts.h"
#include "ir/function.h"
#include "support/target.h"

namespace lanewise::passes::cpu::vectorizer {

/// A bound on how often a `for` loop goes round, and a guess for any loop.
double most_trips(const ir::Op& loop, const analysis::Facts& facts);
double expected_trips(const ir::Op& loop, const analysis::Facts& facts);

/// The same where the form of its bounds tells: they lie a constant apart, or come from memory.
std::optional<double> short_trips(const ir::Op& loop);

struct Clamped {
  ir::Value* value;
  ir::Value* limit;  ///< Null if there is none.
};
/// Each way to read a value as another that a `min` or `max` limits.
std::vector<Clamped> readings(ir::Value* value, ir::Opcode clamp);

/// Whether a load is among the few ops behind a value. If not, neighbouring threads mostly agree.
bool comes_from_memory(const ir::Value* value, int depth = 0);

/// Rough instruction counts. They only have to rank the ways of running one loop.
class CostModel {
 public:
  using LoopCost = std::function<double(const ir::Op& loop)>;

  CostModel(const Target& target, LoopCost loop_cost)
      : target_(target), loop_cost_(std::move(loop_cost)) {}

  double of(const ir::Region& region) const;
  /// One iteration, which cannot be quicker than the latency of what it carries.
  double iteration(const ir::Op& loop) const;

 private:
  double of(const ir::Op& op) const;
  double of_access(const ir::Op& op) const;
  double registers(ir::Type type) const;

  const Target& target_;
  LoopCost loop_cost_;
};

}  // namespace lanewise::passes::cpu::vectorizer
