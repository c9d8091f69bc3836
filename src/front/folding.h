// When an int argument means the same as a constant in its place would.
#pragma once

#include <optional>
#include <span>
#include <utility>

#include "ir/function.h"

namespace lanewise::front {

/// A join that gives a number another type, unless a constant has dropped its branch or loop.
struct Retyping {
  /// The condition of a branch, or of a `while`'s first test; or a range's start, stop and step.
  ir::Values control;
  /// Whether the number comes by the path on which the condition holds, or the range is not empty.
  bool is_on_true_path = false;
};

/// A range, with both ends, such that constants from it could stand for the draft's int parameters
/// to the same effect. Then what is made of them alone does not wrap, no integer or decision rests
/// on a math function's last bit, and no retyping is the path left. Empty if no range of use has
/// been found.
std::optional<std::pair<std::int64_t, std::int64_t>> find_range_like_constants(
    const ir::Function& draft, std::span<const Retyping> retypings);

}  // namespace lanewise::front
