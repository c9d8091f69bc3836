#include "compile/device_function.h"

#include "passes/common/order_threads.h"

namespace lanewise::compile {

std::shared_ptr<const ir::Function> device_function(const ir::SourceKernel& kernel,
                                                    std::array<int, 3> threads,
                                                    const analysis::Colliding& colliding) {
  return passes::order_threads(kernel, threads, colliding);
}

}  // namespace lanewise::compile
