#pragma once

#include <optional>

#include "passes/common/pass.h"

namespace lanewise::passes::cpu {

/// The text of an `if` at the start of the function, which all of a task's programs run before any
/// goes on. It uses nothing from outside itself.
inline constexpr std::string_view kAhead = "ahead";

/// Wraps what one program does in three loops over a task's box, and sets the context's
/// `loop_order` and `slices`. A guard such as `if i < n` around all the work becomes a loop's
/// bound. Afterwards no `program_id` remains.
void loop_over_programs(ir::Function& function, Context& context);

/// What one of those loops runs over.
struct TaskAxis {
  int axis;
  int threads;  ///< Iterations for each slice.
};
std::optional<TaskAxis> task_axis(const ir::Op& loop);

}  // namespace lanewise::passes::cpu
