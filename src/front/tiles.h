// Blocks of several axes. Their callers know the shapes, and have checked them.
#pragma once

#include "ir/builder.h"

namespace lanewise::front {

/// Of a block. A scalar's is empty.
using Shape = ir::Numbers;

/// Throws if a block cannot have that shape.
int count_lanes(const ir::Builder& build, const Shape& shape);
/// As NumPy broadcasts them. Throws if it would not.
Shape broadcast_shapes(const ir::Builder& build, const Shape& first, const Shape& second);
ir::Value* broadcast(ir::Builder& build, ir::Value* block, const Shape& from, const Shape& to);

/// The strided view of a block that starts at lane `first`.
ir::Value* rearrange(ir::Builder& build, ir::Value* block, std::int64_t first, const Shape& shape,
                     const ir::Numbers& strides);
/// The lanes with those numbers. One that is out of range gives any lane.
ir::Value* take_lanes(ir::Builder& build, ir::Value* block, ir::Value* lanes);
/// The operands are the accumulator and the two factors, and `sizes` the op's attributes.
ir::Value* dot(ir::Builder& build, ir::Values operands, const ir::Numbers& sizes);

}  // namespace lanewise::front
