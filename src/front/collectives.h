// Operations over many values: a block's elements, a group's threads, and 8x8 matrices.
#pragma once

#include "ir/builder.h"

namespace lanewise::front {

/// The block start, start + 1, and so on. With a length of 1 it is a scalar.
ir::Value* arange(ir::Builder& build, ir::Value* start, std::int64_t length);
/// `opcode` is BlockSum, BlockMax or BlockMin. A scalar counts as a block of one.
ir::Value* reduce_block(ir::Builder& build, ir::Opcode opcode, ir::Value* block);
/// `opcode` is AxisSum, AxisMax, AxisMin or PrefixSum, and the last two are its attributes.
ir::Value* along_axis(ir::Builder& build, ir::Opcode opcode, ir::Value* block, std::int64_t length,
                      std::int64_t inner);

/// A `simd_*` or `group_*` sum, maximum or minimum.
ir::Value* collective(ir::Builder& build, ir::Opcode opcode, ir::Value* value);
/// A broadcast or shuffle.
ir::Value* exchange(ir::Builder& build, ir::Opcode opcode, ir::Value* value, ir::Value* lane);

ir::Value* matrix_fill(ir::Builder& build, ir::Value* fill, ir::Scalar element);
ir::Value* matrix_load(ir::Builder& build, ir::Value* buffer, ir::Value* offset, ir::Value* stride);
void matrix_store(ir::Builder& build, ir::Value* buffer, ir::Value* offset, ir::Value* stride,
                  ir::Value* matrix);
/// The operands are the accumulator and the two factors.
ir::Value* matrix_mac(ir::Builder& build, ir::Values operands);

}  // namespace lanewise::front
