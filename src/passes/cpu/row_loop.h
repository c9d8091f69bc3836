// A vectorised loop that only checks indices and adds to a row of an accumulator.
#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// All its indices that matter are linear in the loop's own. Its kernel may have several owners,
/// and so changes no tensor that it loads outside the additions.
class RowLoop {
 public:
  /// No index wraps round in a loop that is shorter than this.
  static constexpr std::int64_t kLongest = std::int64_t{1} << 30;

  /// The indices from `base + low` to `base + high`, which one iteration reaches.
  struct Stretch {
    ir::Value* subject;  ///< A tensor, or the unsigned limit of a check.
    ir::Value* base;
    std::int64_t low;
    std::int64_t high;
  };
  using Stretches = std::vector<Stretch>;
  /// An `if` that does nothing unless it has a failure that holds, or an index reaches its limit.
  struct Check {
    ir::Value* failure = nullptr;  ///< It is the same in every iteration.
    Stretches indices;
  };

  /// Nothing, unless `loop` is such a one.
  static std::optional<RowLoop> read(const ir::Op& loop);

  /// What each unit of the loop's index adds to the value, if that is known.
  std::optional<std::int64_t> slope(const ir::Value* value) const;
  /// Whether it loads the same scalar in every iteration.
  bool is_look_up(const ir::Op& op) const;

  const ir::Op& loop;
  /// What an iteration does in a task that owns the row, in order, and with the checks.
  std::vector<const ir::Op*> steps;
  std::unordered_map<const ir::Op*, Check> checks;
  Stretches loads;  ///< Those that move along rows, and feed the additions.
  Stretches stores;

 private:
  explicit RowLoop(const ir::Op& loop) : loop(loop) {}

  void find_loads(const ir::Value* value, std::unordered_set<const ir::Value*>& seen);
  bool read_step(const ir::Op& op);
  bool read_value(const ir::Op& op);
  bool read_addition(const ir::Op& op);
  bool read_test(ir::Value* outcome, bool passing, Check& check) const;
  std::optional<std::int64_t> find_slope(const ir::Op& op) const;
  bool has_fixed_operands(const ir::Op& op) const;

  std::unordered_map<const ir::Value*, std::int64_t> slopes_;
};

}  // namespace lanewise::passes::cpu
