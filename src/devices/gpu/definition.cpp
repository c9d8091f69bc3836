#include "devices/gpu/definition.h"

#include <bit>

#include "compile/traits.h"
#include "runtime/remote.h"

namespace lanewise::devices::gpu {

Definition::Definition(const ir::Function& function, const ir::Specialization& specialization,
                       const GpuTarget& target)
    : prepared(function, specialization, target),
      uses(ir::parameter_uses(function)),
      is_unbounded(compile::traits_of(function).unbounded) {}

std::vector<runtime::BoundTensor> Definition::host_operands(runtime::Words words) const {
  std::vector<runtime::BoundTensor> operands;
  const ir::ArgumentWords& positions = prepared.words();
  for (std::size_t index = 0; index < uses.size(); ++index) {
    if ((!uses[index].read && !uses[index].written) || words[positions.size(index)] == 0) continue;
    if (runtime::is_remote(std::bit_cast<std::byte*>(words[positions.value(index)]))) continue;
    const ir::Parameter& parameter = prepared.function().parameters[index];
    operands.push_back({runtime::view_of(parameter, index, positions, words), uses[index],
                        static_cast<std::size_t>(positions.value(index))});
  }
  return operands;
}

}  // namespace lanewise::devices::gpu
