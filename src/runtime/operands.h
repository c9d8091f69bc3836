// The tensors of a bound launch, as its words describe them.
#pragma once

#include <vector>

#include "ir/signature.h"
#include "runtime/executable.h"
#include "runtime/view.h"

namespace lanewise::runtime {

struct Operand {
  /// A contiguous tensor whose shape the kernel never asks for has one axis.
  View view;
  ir::ParameterUse use;
  std::size_t address_word;
};

std::vector<Operand> operands_of(const BoundLaunch& launch,
                                 const ir::Specialization& specialization);

/// The same elements, `distance` bytes further on.
View moved(View view, std::ptrdiff_t distance);

}  // namespace lanewise::runtime
