// How a GPU's threads run each kind of nest, and what the emitters of those share.
#pragma once

#include "fusion/common/term_emitter.h"
#include "fusion/gpu/layout.h"
#include "schedules/gpu/matmul.h"

namespace lanewise::fusion::gpu {

struct NestWriter : schedules::gpu::Threads {
  const MiddleForm& form;
  const Group& group;
  TermEmitter& terms;
  /// Shared arrays for passing use. Whoever reads one ends with a barrier.
  std::map<ir::Scalar, ir::Value*> scratch;

  ir::Value* is_used(const ThreadLayout& layout) const;

  /// Whether `index` is below the variable's extent. The index is below that extent rounded up to
  /// a multiple of `step`.
  ir::Value* is_inside(ir::Value* index, const Size& variable, std::int64_t step) const;

  using Body = std::function<ir::Values(const ir::Values& carried)>;
  /// Runs `body` for this thread's share of the loops. Threads may take different paths.
  ir::Values share(std::span<const SharedLoop> loops, const ir::Values& initial,
                   const Body& body) const;
};

/// For the schedule of a product, whose scratch should fit in `bytes`.
schedules::gpu::SharedTile choose_tile(const MiddleForm& form, const Group& group,
                                       const Definition& product, std::int64_t bytes);

void emit_product(const NestWriter& writer, const Definition& product,
                  const schedules::gpu::SharedTile& tile);

/// The types of which the nest needs scratch, with an element for each thread.
std::set<ir::Scalar> reduction_scratch(const Nest& nest, const ThreadLayout& layout, int threads);

/// Each thread of a team reduces its share, and collectives combine those.
void emit_reduction(const NestWriter& writer, const Nest& nest, const ThreadLayout& layout);

}  // namespace lanewise::fusion::gpu
