// A step of a pipeline, and the runner of a list of them.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string_view>

#include "analysis/axis_order.h"
#include "ir/signature.h"
#include "ir/site.h"
#include "passes/common/remarks.h"
#include "support/target.h"

namespace lanewise::analysis {
class Facts;
}

namespace lanewise::passes::inline common {

/// What a kernel does where threads may collide.
struct Updates {
  /// The positions of the parameters to which it only adds, plainly if its task has an owner. An
  /// extremum or an `or` counts as a sum here, and each has its op.
  std::vector<std::pair<std::size_t, ir::Opcode>> accumulators;
  bool only_accumulates = false;  ///< Whether it has no other effect.
  bool adds_rows = false;         ///< Whether neighbouring threads or iterations add to neighbours.
};

/// By file and line: whether the user wants the loop there to fill the lanes.
using LoopHints = std::map<std::array<int, 2>, bool>;

/// What the passes read and leave besides the function.
struct Context {
  ir::Specialization specialization;
  Target target;
  /// About the function as `vectorize` will find it. If null, only what holds for every launch.
  const analysis::Facts* facts = nullptr;

  ir::Sites sites;
  Remarks remarks;
  analysis::LoopOrder loop_order;  ///< Of the loops over programs.
  Updates updates;
  LoopHints loop_hints;
  /// How many threads along each axis of a program count as programs, after `merge_threads`.
  std::array<int, 3> merged_threads{1, 1, 1};
  /// A task's box counts slices: so many along each axis of a program, which cores can share.
  std::array<int, 3> slices{1, 1, 1};
  int granule = 1;  ///< A task must begin at a multiple of this many slices.
  int width = 1;    ///< How many slices run side by side.
};

struct Pass {
  std::string_view name;
  void (*run)(ir::Function& function, Context& context);
};

/// With `LANEWISE_VERIFY` set, verifies the function after each pass. With `LANEWISE_DUMP` set to a
/// folder, writes it there.
void run_passes(std::span<const Pass> passes, ir::Function& function, Context& context);

}  // namespace lanewise::passes::inline common
