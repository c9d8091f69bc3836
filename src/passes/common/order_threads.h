// The passes that run before a kernel is handed to its device, so that every device and the
// simulator get the same atomics and the same barriers.
#pragma once

#include <array>
#include <memory>

#include "analysis/collisions.h"
#include "ir/source_kernel.h"

namespace lanewise::passes::inline common {

/// Runs `resolve_updates`, and `insert_barriers` if the kernel asks for that.
std::shared_ptr<const ir::Function> order_threads(const ir::SourceKernel& kernel,
                                                  std::array<int, 3> threads,
                                                  const analysis::Colliding& colliding);
/// The same for all launches whose first words lie in these ranges.
std::shared_ptr<const ir::Function> order_threads_for_all_launches(
    const ir::SourceKernel& kernel, const ir::Specialization& specialization,
    std::vector<analysis::Interval> words = {});

}  // namespace lanewise::passes::inline common
