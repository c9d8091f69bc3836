#pragma once

#include <array>

#include "ir/builder.h"

namespace lanewise::passes::cpu {

/// How a loop over threads numbers them. If SIMD groups matter, a slot is the thread's index.
/// Otherwise the axis that moves least through memory varies fastest, and its rows are padded so
/// that no vector straddles two of them at an odd place.
class ThreadSlots {
 public:
  ThreadSlots(const ir::Function& function, std::array<int, 3> threads);

  int count() const { return padded_[0] * padded_[1] * padded_[2]; }
  /// Whether a thread lives in the slot.
  ir::Value* is_used(ir::Builder& build, ir::Value* slot) const;
  ir::Value* local_id(ir::Builder& build, ir::Value* slot, int axis) const;
  ir::Value* thread_index(ir::Builder& build, ir::Value* slot) const;

 private:
  std::array<int, 3> threads_;
  std::array<int, 3> padded_;
  std::array<int, 3> order_{2, 1, 0};
  bool linear_ = true;
};

}  // namespace lanewise::passes::cpu
