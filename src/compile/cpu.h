// From a kernel's IR to LLVM text, in two steps: what every launch shares, and then one variant for
// the claims that a launch has proved.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/signature.h"
#include "ir/site.h"
#include "passes/common/remarks.h"
#include "support/target.h"

namespace lanewise::analysis {
class ClaimList;
class RangeGraph;
class WorkModel;
}  // namespace lanewise::analysis

namespace lanewise::cpu {

/// One bit for each thing that may be true of a launch: that an access is in bounds, or that an
/// integer is not negative or fits in 32 bits. Code made for some claims is right for every launch
/// that proves at least those. All zeros is always right.
using Claims = std::vector<std::uint64_t>;

/// What a launch's grid, sizes and integer scalars show. Addresses and floats play no part.
struct Proof {
  Claims claims;
  /// Rough totals for the whole launch, counting every branch as taken.
  double operations = 0;  ///< Scalar instructions; a loop of unknown length counts as a long one.
  double flops = 0;
  double bytes = 0;  ///< Read from and written to tensors, each tensor counted at most once a way.
};

/// All that the runtime needs, besides the machine code, to run a variant.
struct Plan {
  std::int64_t scratch_bytes = 0;
  /// Along `inner_axis`, a task must begin at a multiple of `granule`. It runs best on whole
  /// multiples of `width`.
  std::int32_t granule = 1;
  std::int32_t width = 1;
};

struct Variant {
  Plan plan;
  std::string llvm;  ///< Defines `kEntryName`. It names neither the kernel nor a target triple.
  std::string ir;    ///< The vectorised IR, before math is expanded.
  passes::Remarks remarks;
};

/// Its const members may be called from several threads at once.
class PreparedKernel {
 public:
  PreparedKernel(const ir::Function& kernel, const ir::Specialization& specialization,
                 Target target);
  ~PreparedKernel();

  /// Its parameters have the specialisation's ranks and strides, so `words()` follows them.
  const ir::Function& function() const;
  const ir::ArgumentWords& words() const;
  const ir::Sites& sites() const;
  /// The grid's axes from the one that varies slowest in a task to the inner one.
  std::array<int, 3> axis_order() const;

  /// What `prove` evaluates, for code that must prove claims without the compiler.
  const analysis::RangeGraph& ranges() const;
  const analysis::ClaimList& claims() const;
  const analysis::WorkModel& work() const;

  /// Takes some nanoseconds for each integer op that feeds an address or a condition.
  Proof prove(std::span<const std::int64_t> arguments) const;
  /// The same inputs always give the same variant.
  Variant lower(const Claims& claims) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lanewise::cpu
