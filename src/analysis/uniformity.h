#pragma once

#include <array>
#include <span>
#include <unordered_set>
#include <vector>

#include "ir/function.h"

namespace lanewise::analysis {

/// Whether the op is, or holds, a barrier or a program-wide collective.
inline bool synchronizes(const ir::Op& op) {
  return contains(op, ir::having(ir::kProgramWide));
}

/// Whether the op needs the lanes of a SIMD group to run together.
bool needs_lock_step(const ir::Op& op);

/// Whether the op is, or holds, a loop that may wait for another thread's atomic.
bool may_spin(const ir::Op& op);

/// Whether the op is, or holds, one at which a program's threads or a SIMD group's lanes meet.
inline bool holds_meeting(const ir::Op& op) {
  return synchronizes(op) || contains(op, needs_lock_step);
}

/// Whether the op is a loop that a GPU's thread may leave early, once the launch is told to stop.
bool may_be_cut_short(const ir::Op& op);

/// Which values are uniform among things that run in lock step, and which may vary. The kinds of
/// question differ only in where variation starts. A value is uniform if all that compute it
/// together agree: a loop's counter is, even if some leave the loop early, but not its last value.
class Uniformity {
 public:
  /// Among a program's threads, in a function straight from a front end. The elements of a block
  /// count as varying.
  static Uniformity among_threads(const ir::Function& function, std::array<int, 3> threads);
  /// Among the lanes of a SIMD group. Needs `specialize_threads`.
  static Uniformity among_lanes(const ir::Function& function);
  /// Among the iterations of a `for` loop that run side by side. A matrix belongs to them all.
  static Uniformity among_iterations(const ir::Op& loop);
  /// Among a program's threads if all walk one path to each barrier, idle or not. Only control flow
  /// that synchronises, or on a GPU that holds a meeting, is entered; any other op is uniform as a
  /// whole or not at all. Needs `exit` to be gone.
  static Uniformity across_barriers(const ir::Function& function, bool on_gpu = false);

  bool varies(const ir::Value* value) const {
    return value->id < varying_.size() && varying_[value->id];
  }
  bool any_varies(std::span<ir::Value* const> values) const;
  /// Whether they may take different paths through an `if` or a loop.
  bool diverges(const ir::Op& op) const;
  /// Across barriers: whether an op that does not synchronise can run once for all threads.
  bool runs_once(const ir::Op& op) const { return !per_thread_.contains(&op); }
  /// Among iterations: code near a spin loop runs one lane at a time, so that everything varies.
  bool spins() const { return spins_; }

 private:
  class Solver;

  std::vector<bool> varying_;
  std::unordered_set<const ir::Op*> per_thread_;
  bool spins_ = false;
};

}  // namespace lanewise::analysis
