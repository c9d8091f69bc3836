// Rewrites that give the same result for every operand, NaNs and wrapping integers included.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace lanewise::ir {

/// An op that has not been made yet.
struct Expression {
  ir::Opcode opcode;
  ir::Type type;
  ir::Values operands;
  ir::Numbers numbers;

  friend bool operator==(const Expression&, const Expression&) = default;
};

/// A simpler value that equals the expression, or null. An integer sum keeps its constant
/// outermost, so that addresses which differ by a constant share the rest.
ir::Value* apply_identities(ir::Builder& build, const Expression& expression);

/// The same for the ops that move lanes, and for element-wise ops on whole vectors.
ir::Value* apply_vector_identities(ir::Builder& build, const Expression& expression);

/// The bits of each lane of a constant or a `lanes` op.
std::optional<ir::Numbers> constant_lanes(const ir::Value* value);

}  // namespace lanewise::ir
