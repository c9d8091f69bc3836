#pragma once

#include <array>

#include "ir/function.h"

namespace lanewise::analysis {

/// The three axes of `program_id` or `local_id`, ordered so that stepping along the last moves the
/// function's accesses least through memory. Axes that it never reads come first.
std::array<int, 3> order_axes(const ir::Function& function, ir::Opcode position);

/// How the loops over a task's programs nest.
struct LoopOrder {
  std::array<int, 3> axes{2, 1, 0};  ///< Vectors lie along the last.
  /// Whether the middle axis runs inside the last, because its programs share what they load, or
  /// load from one cache line.
  bool by_columns = false;
};
LoopOrder order_programs(const ir::Function& function);

}  // namespace lanewise::analysis
