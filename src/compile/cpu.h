// From a kernel's IR to LLVM text, in two steps: what every launch shares, and then one variant for
// the claims that a launch has proved.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "compile/proof.h"
#include "ir/signature.h"
#include "ir/site.h"
#include "passes/common/pass.h"
#include "passes/common/remarks.h"
#include "rt/task.h"
#include "support/target.h"

namespace lanewise::analysis {
class ClaimList;
class RangeGraph;
class WorkModel;
}  // namespace lanewise::analysis

namespace lanewise::compile {

/// All that the runtime needs, besides the machine code, to run a variant.
struct Plan {
  std::int64_t scratch_bytes = 0;
  /// Along `inner_axis`, a task must begin at a multiple of `granule`. It runs best on whole
  /// multiples of `width`.
  std::int32_t granule = 1;
  std::int32_t width = 1;

  auto fields() { return std::tie(scratch_bytes, granule, width); }
};

struct Variant {
  std::string name;  ///< The kernel's. An emulator's own program has none.
  Plan plan;
  std::string llvm;  ///< Defines `kEntryName`. It names neither the kernel nor a target triple.
  std::string ir;    ///< The vectorised IR, before math is expanded, if it was asked for.
  passes::Remarks remarks;
};

/// Its const members may be called from several threads at once.
class PreparedCpuKernel {
 public:
  PreparedCpuKernel(const ir::Function& kernel, const ir::Specialization& specialization,
                    Target target);
  ~PreparedCpuKernel();

  /// Its parameters have the specialisation's ranks and strides, so `words()` follows them.
  const ir::Function& function() const;
  const ir::ArgumentWords& words() const;
  const ir::Sites& sites() const;
  /// The grid's axes from the one that varies slowest in a task to the inner one.
  std::array<int, 3> axis_order() const;
  /// Whether a task should be long along the middle axis, more than along the inner one.
  bool runs_by_columns() const;
  /// A task's box counts slices, of which a program has so many along each axis.
  std::array<int, 3> slices() const;
  /// The box of a whole launch, whose words begin with the grid.
  std::array<std::int64_t, 3> whole_box(std::span<const std::int64_t> words) const;
  const passes::Updates& updates() const;

  /// What `prove` evaluates, for code that must prove claims without the compiler.
  const analysis::RangeGraph& ranges() const;
  const analysis::ClaimList& claims() const;
  const analysis::WorkModel& work() const;

  /// Takes some nanoseconds for each integer op that feeds an address or a condition.
  Proof prove(std::span<const std::int64_t> arguments) const;
  /// The same inputs always give the same variant.
  Variant lower(const Claims& claims, bool prints_ir = false) const;

  /// What a task that has printed, or failed, has to say.
  std::string format_print(const RtTask& task) const;
  Error describe_failure(const RtTask& task) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The back end alone, from IR text to LLVM text and its bytes of scratch, so that tests reach
/// every op at every width without the vectoriser.
std::pair<std::string, std::int64_t> emit_task(const std::string& text, const std::string& target);

}  // namespace lanewise::compile
