#include "runtime/command.h"

#include "runtime/bound_tensors.h"
#include "support/lists.h"

namespace lanewise::runtime {

ir::ParameterUse Command::use_of(const View& view) const {
  ir::ParameterUse use;
  for (const BoundTensor& operand : operands_of(launch, specialization)) {
    if (!may_overlap(operand.view, view)) continue;
    use = {use.read || operand.use.read, use.written || operand.use.written};
  }
  return use;
}

void Command::release_arguments() {
  launch.owners.clear();
  *this = {std::move(launch), device, std::move(specialization)};
}

Pins pin_all(const ForeignTensors& tensors) {
  return mapped(tensors, &ForeignTensor::pin);
}

void note_writes(const ForeignTensors& tensors) {
  for (const auto& tensor : tensors) {
    if (tensor->is_written) tensor->note_write();
  }
}

}  // namespace lanewise::runtime
