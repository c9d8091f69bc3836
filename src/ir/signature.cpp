#include "ir/signature.h"

#include <algorithm>

namespace lanewise::ir {
namespace {

std::optional<std::size_t> position_of(const Function& function, const Value* value) {
  const Parameter* parameter = function.parameter_of(value);
  if (parameter == nullptr) return std::nullopt;
  return static_cast<std::size_t>(parameter - function.parameters.data());
}

}  // namespace

void apply_layouts(Function& function, const Specialization& specialization) {
  for (std::size_t index = 0; index < function.parameters.size(); ++index) {
    const Layout layout = specialization.layouts.empty() ? Layout{} : specialization.layouts[index];
    Parameter& parameter = function.parameters[index];
    parameter.strided = layout.strided;
    if (layout.strided) parameter.rank = layout.rank;
    parameter.overlap_group = layout.overlaps.value_or(static_cast<int>(index));
    parameter.overlap_shifted = layout.overlap_shifted;
  }
}

ArgumentWords::ArgumentWords(const Function& function) : first_{3} {
  for (const Parameter& parameter : function.parameters) {
    const int axis_words = std::max(parameter.rank, 0) * (parameter.strided ? 2 : 1);
    first_.push_back(first_.back() + (parameter.value->type.is_buffer() ? 2 + axis_words : 1));
  }
}

std::optional<int> ArgumentWords::find(const Function& function, const Value* wanted) const {
  if (const auto parameter = position_of(function, wanted)) return value(*parameter);
  const Op* op = wanted->producer;
  if (op == nullptr) return std::nullopt;
  if (op->is(Opcode::NumGroups)) return static_cast<int>(op->numbers[0]);
  if (op->form() != Form::BufferQuery) return std::nullopt;
  const auto parameter = position_of(function, op->buffer());
  if (!parameter) return std::nullopt;
  if (op->is(Opcode::Size)) return size(*parameter);
  const int axis = static_cast<int>(op->numbers[0]);
  if (op->is(Opcode::Extent)) return extent(*parameter, axis);
  return stride(*parameter, function.parameters[*parameter].rank, axis);
}

std::vector<ParameterUse> parameter_uses(const Function& function) {
  std::vector<ParameterUse> uses(function.parameters.size());
  walk(*function.body, [&](const Op& op) {
    if (!op.has(kReads | kWrites)) return;
    if (const auto parameter = position_of(function, op.buffer())) {
      uses[*parameter].read |= op.has(kReads);
      uses[*parameter].written |= op.has(kWrites);
    }
  });
  return uses;
}

std::array<bool, 3> grid_axes_read(const Function& function) {
  std::array<bool, 3> read{};
  walk(*function.body, [&](const Op& op) {
    if (op.is(Opcode::ProgramId) || op.is(Opcode::NumGroups)) read.at(op.numbers[0]) = true;
  });
  return read;
}

}  // namespace lanewise::ir
