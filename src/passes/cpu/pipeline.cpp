#include "passes/cpu/pipeline.h"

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
#include "passes/cpu/forward_shared_copies.h"
#include "passes/cpu/gather_reductions.h"
#include "passes/cpu/hoist_row_tests.h"
#include "passes/cpu/interchange_strided_loops.h"
#include "passes/cpu/legalizer/legalize.h"
#include "passes/cpu/loop_over_programs.h"
#include "passes/cpu/lower_checks.h"
#include "passes/cpu/lower_matrices.h"
#include "passes/cpu/merge_checks.h"
#include "passes/cpu/merge_threads.h"
#include "passes/cpu/narrow_integers.h"
#include "passes/cpu/narrow_sums.h"
#include "passes/cpu/pair_products.h"
#include "passes/cpu/prefetch_leaps.h"
#include "passes/cpu/prefetch_streams.h"
#include "passes/cpu/promote_accumulators.h"
#include "passes/cpu/promote_local_arrays.h"
#include "passes/cpu/split_barriers.h"
#include "passes/cpu/split_searches.h"
#include "passes/cpu/stream_stores.h"
#include "passes/cpu/unroll_and_jam.h"
#include "passes/cpu/unroll_short_loops.h"
#include "passes/cpu/unroll_strides.h"
#include "passes/cpu/vectorizer/vectorize.h"
#include "passes/math/expand_math.h"
#include "passes/tiles/lower_blocks.h"

namespace lanewise::passes::cpu {
namespace {

using legalizer::legalize;
using math::expand_math;
using tiles::lower_blocks;
using vectorizer::vectorize;

// PASS(name, arguments after the function), where `context` is in scope.
#define PASS(name, ...)                                                    \
  Pass {                                                                   \
    #name, [](ir::Function& function, [[maybe_unused]] Context& context) { \
      name(function __VA_OPT__(, ) __VA_ARGS__);                           \
    }                                                                      \
  }

constexpr std::array kPreparing{
    PASS(take_loop_hints, context.loop_hints),
    PASS(expand_narrow_dots, context.target.dots),
    PASS(resolve_updates, context.specialization),
    PASS(clear_arrays, context.specialization.threads, context.remarks),
    PASS(apply_layouts, context.specialization),
    PASS(lower_blocks, schedules::Machine::of(context.target)),
    PASS(specialize_threads, context.specialization),
    PASS(flatten_branches),
    PASS(count_loops),
    PASS(promote_accumulators),
    PASS(order_repeated_sums),
    PASS(promote_local_arrays),
    PASS(fuse_multiply_add),
    PASS(split_searches),
    PASS(narrow_sums),
    PASS(unroll_strides),
    PASS(unroll_tiny_loops),
    PASS(insert_checks, context.specialization.thread_count(), context.sites),
    PASS(remove_dead_code),
    PASS(narrow_integers),
    PASS(make_control_uniform, context.specialization.thread_count(), context.sites),
    PASS(remove_dead_code),
    PASS(forward_shared_copies, context),
    PASS(merge_threads, context),
    PASS(split_barriers, context.specialization.threads),
    PASS(loop_over_programs, context),
    PASS(interchange_strided_loops, context),
    PASS(gather_reductions, context.updates),
    PASS(remove_dead_code),
};

constexpr std::array kVectorizing{
    PASS(vectorize, context), PASS(remove_dead_code),        PASS(lower_matrices, context.target),
    PASS(hoist_row_tests),    PASS(remove_dead_code),        PASS(unroll_short_loops),
    PASS(remove_dead_code),   PASS(unroll_and_jam, context), PASS(remove_dead_code),
};

constexpr std::array kFinishing{
    PASS(merge_checks),
    PASS(lower_checks, context.merged_threads),
    PASS(expand_math, context.target),
    PASS(legalize, context.target),
    PASS(remove_dead_code),
    PASS(pair_products, context.target),
    PASS(stream_stores, context.target),
    PASS(prefetch_leaps),
    PASS(prefetch_streams, context),
};

#undef PASS

}  // namespace

std::span<const Pass> preparing_passes() {
  return kPreparing;
}
std::span<const Pass> vectorizing_passes() {
  return kVectorizing;
}
std::span<const Pass> finishing_passes() {
  return kFinishing;
}

}  // namespace lanewise::passes::cpu
