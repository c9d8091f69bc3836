// What every launch of one kernel on a GPU needs to know of it.
#pragma once

#include <vector>

#include "compile/gpu.h"
#include "runtime/bound_tensors.h"

namespace lanewise::devices::gpu {

struct Definition {
  Definition(const ir::Function& function, const ir::Specialization& specialization,
             const GpuTarget& target);

  /// The arrays in the host's memory that a launch reads or writes.
  std::vector<runtime::BoundTensor> host_operands(runtime::Words words) const;

  compile::PreparedGpuKernel prepared;
  std::vector<ir::ParameterUse> uses;
  /// Whether some loop's length depends on more than the launch's sizes and integers.
  bool is_unbounded;
};

}  // namespace lanewise::devices::gpu
