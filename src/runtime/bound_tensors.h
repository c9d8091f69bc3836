// The tensors of a bound launch, as its words describe them.
#pragma once

#include <vector>

#include "ir/signature.h"
#include "runtime/executable.h"
#include "runtime/view.h"

namespace lanewise::runtime {

struct BoundTensor {
  /// A contiguous tensor whose shape the kernel never asks for has one axis.
  View view;
  ir::ParameterUse use;
  std::size_t address_word;
};

std::vector<BoundTensor> operands_of(const BoundLaunch& launch,
                                     const ir::Specialization& specialization);

/// The tensor at `index` among the parameters of a function after `apply_layouts`.
View view_of(const ir::Parameter& parameter, std::size_t index, const ir::ArgumentWords& positions,
             Words words);

/// Operands whose bytes form one range of memory.
struct OverlapGroup {
  std::uintptr_t first_byte;
  std::uintptr_t end_byte;
  bool is_written = false;
  std::vector<BoundTensor> operands;
};

/// It leaves out the operands that are empty or unused.
std::vector<OverlapGroup> find_overlap_groups(std::vector<BoundTensor> operands);

/// A broadcast view may have far more indices than memory.
View without_broadcasts(View view);

/// The same elements, `distance` bytes further on.
View moved(View view, std::ptrdiff_t distance);

}  // namespace lanewise::runtime
