// Arrays, and the accesses to them and to tensors.
#pragma once

#include <string>

#include "ir/builder.h"

namespace lanewise::front {

/// A `shared_array` or `local_array`, put in the outermost region wherever the builder is.
ir::Value* declare_array(ir::Builder& build, ir::Opcode opcode, ir::Scalar element,
                         std::int64_t length, std::string name);
/// A local array that stands for a block while its elements are gone through one by one. Like
/// blocks, it counts toward no limit, and each element is written before it is read.
ir::Value* declare_scratch(ir::Builder& build, ir::Scalar element, std::int64_t length);
/// Where a loop declares the array again, so that it forgets what earlier iterations wrote.
void renew_array(ir::Builder& build, ir::Value* array);
/// Drops the arrays that nothing uses, and throws if the rest are past the limits together.
void check_arrays(ir::Function& function);

/// Records that the function depends on the tensor's number of axes.
void use_rank(ir::Builder& build, const ir::Value* tensor, int rank);

// `indices` are one flat index, or a coordinate for each axis. Any may be a block.
/// Gives `other` where `mask` is false, without squeezing it into a narrow element type.
ir::Value* load(ir::Builder& build, ir::Value* buffer, ir::Values indices, ir::Value* mask,
                ir::Value* other);
void store(ir::Builder& build, ir::Value* buffer, ir::Values indices, ir::Value* value,
           ir::Value* mask);
/// The end of an augmented assignment, such as `+=`: stores `value` where `old` was loaded from.
void write_back(ir::Builder& build, ir::Value* old, ir::Value* value, std::string symbol);
/// An atomic, which gives the old element, or a grid reduction, which gives null. `values` is the
/// new value, followed for `atomic_cas` by the expected one. Where `mask` is false, it gives 0.
ir::Value* update(ir::Builder& build, ir::Opcode opcode, ir::Value* buffer, ir::Value* index,
                  const ir::Values& values, ir::Value* mask);

}  // namespace lanewise::front
