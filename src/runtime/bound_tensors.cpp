#include "runtime/bound_tensors.h"

#include <algorithm>
#include <bit>

namespace lanewise::runtime {

std::vector<BoundTensor> operands_of(const BoundLaunch& launch,
                                     const ir::Specialization& specialization) {
  const ir::Function& function = launch.executable->function();
  ir::Function signature(function.name);
  signature.parameters = function.parameters;
  ir::apply_layouts(signature, specialization);
  const ir::ArgumentWords positions(signature);
  const std::vector<ir::ParameterUse> uses = ir::parameter_uses(function);

  std::vector<BoundTensor> operands;
  for (std::size_t index = 0; index < uses.size(); ++index) {
    const ir::Parameter& parameter = signature.parameters[index];
    if (!parameter.value->type.is_buffer()) continue;
    operands.push_back({view_of(parameter, index, positions, launch.words), uses[index],
                        static_cast<std::size_t>(positions.value(index))});
  }
  return operands;
}

View view_of(const ir::Parameter& parameter, std::size_t index, const ir::ArgumentWords& positions,
             Words words) {
  View view{.address = std::bit_cast<std::byte*>(words[positions.value(index)]),
            .dtype = parameter.value->type.scalar,
            .rank = parameter.rank < 0 ? 1 : parameter.rank,
            .shape = {words[positions.size(index)]}};
  for (int axis = 0; axis < parameter.rank; ++axis) {
    view.shape[axis] = words[positions.extent(index, axis)];
    if (parameter.strided)
      view.strides[axis] = words[positions.stride(index, parameter.rank, axis)];
  }
  if (!parameter.strided) view.lay_out_rows();
  view.measure();
  return view;
}

std::vector<OverlapGroup> find_overlap_groups(std::vector<BoundTensor> operands) {
  std::erase_if(operands, [](const BoundTensor& operand) {
    return operand.view.size == 0 || (!operand.use.read && !operand.use.written);
  });
  std::ranges::sort(operands, {},
                    [](const BoundTensor& operand) { return operand.view.first_byte; });
  std::vector<OverlapGroup> groups;
  for (const BoundTensor& operand : operands) {
    if (groups.empty() || operand.view.first_byte >= groups.back().end_byte) {
      groups.push_back({operand.view.first_byte, operand.view.end_byte});
    }
    OverlapGroup& group = groups.back();
    group.end_byte = std::max(group.end_byte, operand.view.end_byte);
    group.is_written = group.is_written || operand.use.written;
    group.operands.push_back(operand);
  }
  return groups;
}

View without_broadcasts(View view) {
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = 1;
  }
  view.measure();
  return view;
}

View moved(View view, std::ptrdiff_t distance) {
  // The two addresses are in different allocations, which pointer arithmetic may not cross.
  view.address = std::bit_cast<std::byte*>(std::bit_cast<std::intptr_t>(view.address) + distance);
  view.measure();
  return view;
}

}  // namespace lanewise::runtime
