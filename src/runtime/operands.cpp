#include "runtime/operands.h"

#include <algorithm>
#include <bit>

namespace lanewise::runtime {

std::vector<Operand> operands_of(const BoundLaunch& launch,
                                 const ir::Specialization& specialization) {
  const ir::Function& function = launch.executable->function();
  ir::Function signature(function.name);
  signature.parameters = function.parameters;
  ir::apply_layouts(signature, specialization);
  const ir::ArgumentWords positions(signature);
  const std::vector<ir::ParameterUse> uses = ir::parameter_uses(function);

  std::vector<Operand> operands;
  for (std::size_t index = 0; index < uses.size(); ++index) {
    const ir::Parameter& parameter = signature.parameters[index];
    if (!parameter.value->type.is_buffer()) continue;
    const auto address_word = static_cast<std::size_t>(positions.value(index));
    View view{.address = std::bit_cast<std::byte*>(launch.words[address_word]),
              .dtype = parameter.value->type.scalar,
              .rank = parameter.rank < 0 ? 1 : parameter.rank,
              .shape = {launch.words[positions.size(index)]}};
    for (int axis = 0; axis < parameter.rank; ++axis) {
      view.shape[axis] = launch.words[positions.extent(index, axis)];
      if (parameter.strided) {
        view.strides[axis] = launch.words[positions.stride(index, parameter.rank, axis)];
      }
    }
    if (!parameter.strided) view.lay_out_rows();
    view.measure();
    operands.push_back({view, uses[index], address_word});
  }
  return operands;
}

View moved(View view, std::ptrdiff_t distance) {
  // The two addresses are in different allocations, which pointer arithmetic may not cross.
  view.address = std::bit_cast<std::byte*>(std::bit_cast<std::intptr_t>(view.address) + distance);
  view.measure();
  return view;
}

}  // namespace lanewise::runtime
