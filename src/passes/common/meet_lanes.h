// The part of `make_control_uniform` that deals with SIMD ops and matrices.
#pragma once

#include <vector>

#include "ir/builder.h"

namespace lanewise::passes::inline common {

/// A place that all 32 lanes of a SIMD group reach, though only some may be meant to.
struct LaneMeeting {
  ir::Builder& build;
  ir::Value* active;  ///< Null for every lane.
  bool whole_groups;  ///< Whether `active` is the same in all of them.

  ir::Value* any_active() const;
  /// Builds an op that gives what `op` would if only the active lanes reached it. `agreed` marks
  /// the operands that are the same in all the lanes.
  ir::Values rebuild(const ir::Op& op, ir::Values operands, const std::vector<bool>& agreed) const;

 private:
  bool has_idle_lanes() const { return active != nullptr && !whole_groups; }
  ir::Value* meet(ir::Opcode opcode, const ir::Values& operands) const;
  ir::Value* reduce(ir::Opcode opcode, ir::Value* value) const;
  ir::Value* any(ir::Value* condition) const;
  ir::Value* exchange(ir::Opcode opcode, ir::Value* value, ir::Value* lane) const;
  ir::Value* of_first_active(ir::Value* value) const;
  ir::Value* choose_matrix(const ir::Values& operands) const;
  ir::Values access_matrix(const ir::Op& op, const ir::Values& operands) const;
};

}  // namespace lanewise::passes::inline common
