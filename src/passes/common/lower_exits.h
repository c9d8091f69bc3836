#pragma once

#include <unordered_set>

#include "ir/function.h"

namespace lanewise::passes::inline common {

struct LoweredExits {
  /// The `if` ops that do nothing but skip the threads that have returned.
  std::unordered_set<const ir::Op*> guards;
  /// A local array of one bool that says whether the thread has returned. Null if none can.
  ir::Value* returned = nullptr;
};

/// Removes every `exit`, by putting what follows it under a condition.
LoweredExits lower_exits(ir::Function& function);

}  // namespace lanewise::passes::inline common
