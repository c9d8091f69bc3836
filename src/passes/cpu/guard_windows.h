#pragma once

#include <optional>

#include "ir/function.h"

namespace lanewise::passes::cpu {

/// Turns each short `for x in range(max(a, low), min(a + k, high))` into `k` iterations with a
/// guard, so that all threads count alike and `x` is a sum.
void guard_windows(ir::Function& function);

/// Bounds of a loop that, but for their clamps, lie a constant apart.
struct Window {
  ir::Value* first;
  std::int64_t length;
  ir::Value* low;   ///< Null if the start has no clamp.
  ir::Value* high;  ///< Null if the stop has none.
};
std::optional<Window> find_window(const ir::Op& loop);

}  // namespace lanewise::passes::cpu
