#pragma once

#include "ir/rewriter.h"
#include "passes/common/pass.h"

namespace lanewise::passes::cpu {

/// Where threads never meet, and know their place only as `program_id * group_size + local_id`,
/// makes each a program of its own, so that the shape of a program no longer shapes the loops.
/// Only a test may look at the parts of that sum. `program_id` then gives that sum, and
/// `context.merged_threads` holds the factors.
void merge_threads(ir::Function& function, Context& context);

/// Whether the op keeps threads from being merged, wherever it stands.
bool meets_others(const ir::Op& op);

/// Copies code to where threads are merged. It divides the merged position to learn its parts.
class MergedCopy : public ir::Rewriter {
 public:
  MergedCopy(ir::Builder& builder, std::array<int, 3> threads)
      : Rewriter(builder), threads_(threads) {}

 protected:
  void rewrite(const ir::Op& op) override;

  std::array<int, 3> threads_;
};

/// Turns the merged positions that a check reports back into a program and a thread.
void unmerge_position(ir::Builder& build, std::array<int, 3> merged_threads, ir::Values& details);

}  // namespace lanewise::passes::cpu
