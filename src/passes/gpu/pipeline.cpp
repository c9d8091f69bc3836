#include "passes/gpu/pipeline.h"

#include "passes/common/clear_arrays.h"
#include "passes/common/count_loops.h"
#include "passes/common/expand_narrow_dots.h"
#include "passes/common/flatten_branches.h"
#include "passes/common/fuse_multiply_add.h"
#include "passes/common/insert_checks.h"
#include "passes/common/make_control_uniform.h"
#include "passes/common/order_repeated_sums.h"
#include "passes/common/remove_dead_code.h"
#include "passes/common/resolve_updates.h"
#include "passes/common/specialize_threads.h"
#include "passes/common/take_loop_hints.h"
#include "passes/gpu/demote_doubles.h"
#include "passes/gpu/fence_loops.h"
#include "passes/gpu/gather_in_thread_blocks.h"
#include "passes/gpu/interleave_threads.h"
#include "passes/gpu/merge_barriers.h"
#include "passes/gpu/relax_atomics.h"
#include "passes/gpu/spread_matrices.h"
#include "passes/gpu/take_turns.h"
#include "passes/tiles/lower_blocks.h"

namespace lanewise::passes::gpu {
namespace {

using tiles::lower_blocks;

void make_lanes_uniform(ir::Function& function, GpuContext& context) {
  const SimdGroups groups = context.gpu.simd_width == 0 ? SimdGroups::Together : SimdGroups::Apart;
  make_control_uniform(function, context.shape.thread_count(), context.sites, groups);
}

// PASS(name, arguments after the function), where `context` is in scope.
#define PASS(name, ...)                                                  \
  Pass {                                                                 \
    #name, [](ir::Function& function, Context& common) {                 \
      [[maybe_unused]] auto& context = static_cast<GpuContext&>(common); \
      name(function __VA_OPT__(, ) __VA_ARGS__);                         \
    }                                                                    \
  }

constexpr std::array kGpuPasses{
    PASS(take_loop_hints, context.loop_hints),
    PASS(resolve_updates, context.specialization),
    PASS(clear_arrays, context.specialization.threads, context.remarks),
    PASS(apply_layouts, context.specialization),
    PASS(expand_narrow_dots, {}),
    PASS(lower_blocks, {.vector_bytes = 16, .vector_registers = 16}),
    PASS(demote_doubles, context.gpu),
    PASS(specialize_threads, context.specialization),
    PASS(flatten_branches),
    PASS(count_loops),
    PASS(order_repeated_sums),
    PASS(fuse_multiply_add),
    PASS(check_every_access, context.specialization.thread_count(), context.sites),
    PASS(remove_dead_code),
    PASS(relax_atomics, context.specialization.thread_count()),
    PASS(take_turns, context.specialization.thread_count(), context.gpu),
    PASS(shape_thread_blocks, context.specialization.threads, context.gpu, context.shape),
    PASS(make_lanes_uniform, context),
    PASS(gather_in_thread_blocks, context.shape),
    PASS(spread_matrices, context.shape.thread_count(), context.gpu),
    PASS(interleave_threads, context.shape, context.gpu),
    PASS(remove_dead_code),
    PASS(merge_barriers),
    PASS(fence_loops, context.gpu),
};

#undef PASS

}  // namespace

std::span<const Pass> gpu_passes() {
  return kGpuPasses;
}

}  // namespace lanewise::passes::gpu
