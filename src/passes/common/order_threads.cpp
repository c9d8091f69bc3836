#include "passes/common/order_threads.h"

#include <utility>

#include "ir/rewriter.h"
#include "passes/common/insert_barriers.h"
#include "passes/common/resolve_updates.h"

namespace lanewise::passes::inline common {

std::shared_ptr<const ir::Function> order_threads(const ir::SourceKernel& kernel,
                                                  std::array<int, 3> threads,
                                                  const analysis::Colliding& colliding) {
  const bool needs_barriers = kernel.implicit_barriers && threads != std::array{1, 1, 1};
  if (colliding.empty() && !needs_barriers) return kernel.function;
  ir::Function ordered = ir::clone(*kernel.function);
  resolve_updates(ordered, colliding);
  if (needs_barriers) insert_barriers(ordered, threads);
  return std::make_shared<ir::Function>(ir::clone(ordered));
}

std::shared_ptr<const ir::Function> order_threads_for_all_launches(
    const ir::SourceKernel& kernel, const ir::Specialization& specialization,
    std::vector<analysis::Interval> words) {
  analysis::Collisions collisions(*kernel.function, specialization, kernel.implicit_barriers);
  return order_threads(kernel, specialization.threads,
                       collisions.for_all_launches(std::move(words)));
}

}  // namespace lanewise::passes::inline common
