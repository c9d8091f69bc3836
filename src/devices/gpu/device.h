// The `cuda`, `hip`, `metal` and `opencl` devices, which differ only in their drivers.
#pragma once

#include "devices/gpu/context.h"

namespace lanewise::devices::gpu {

class Device final : public Context {
 public:
  using Context::Context;

  std::shared_ptr<runtime::Executable> compile(std::shared_ptr<const ir::Function> function,
                                               const ir::Specialization& specialization) override;
};

}  // namespace lanewise::devices::gpu
