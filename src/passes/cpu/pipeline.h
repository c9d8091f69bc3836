// The passes from a kernel to machine-shaped IR, in order.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "ir/signature.h"
#include "ir/site.h"
#include "passes/common/remarks.h"
#include "support/target.h"

namespace lanewise::analysis {
class Facts;
}

namespace lanewise::passes {

/// What the passes read and leave besides the function.
struct Context {
  ir::Specialization specialization;
  Target target;
  /// About the function as `vectorize` will find it. If null, only what holds for every launch.
  const analysis::Facts* facts = nullptr;

  ir::Sites sites;
  Remarks remarks;
  std::array<int, 3> axis_order{2, 1, 0};  ///< Of the loops over programs, outermost first.
  int granule = 1;                         ///< See `cpu::Plan`.
  int width = 1;
};

struct Pass {
  std::string_view name;
  void (*run)(ir::Function& function, Context& context);
};

/// From what one thread does to scalar loops over a task's programs and threads.
std::span<const Pass> preparing_passes();
/// From there to vector loops.
std::span<const Pass> vectorizing_passes();
/// From there to what the emitter takes.
std::span<const Pass> finishing_passes();

/// Null if there is no pass of that name.
const Pass* find_pass(std::string_view name);

/// With `LANEWISE_VERIFY` set, verifies the function after each pass. With `LANEWISE_DUMP` set to a
/// folder, writes it there.
void run_passes(std::span<const Pass> passes, ir::Function& function, Context& context);

}  // namespace lanewise::passes
