// What a device is handed, so that all of them get the same atomics and the same barriers.
#pragma once

#include <array>
#include <memory>

#include "analysis/collisions.h"
#include "ir/source_kernel.h"

namespace lanewise::compile {

/// The kernel for launches with that many threads, in which only those updates may collide.
std::shared_ptr<const ir::Function> device_function(const ir::SourceKernel& kernel,
                                                    std::array<int, 3> threads,
                                                    const analysis::Colliding& colliding);

}  // namespace lanewise::compile
