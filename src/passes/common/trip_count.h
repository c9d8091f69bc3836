#pragma once

#include "ir/builder.h"

namespace lanewise::passes::inline common {

/// The number of iterations of `range(start, stop, step)`, capped at the greatest int64.
ir::Value* trip_count(ir::Builder& build, ir::Value* start, ir::Value* stop, ir::Value* step);

/// The constant by which a value is a multiple of the grid's size along an axis, or 0.
std::int64_t multiple_of_grid(const ir::Value* value);

}  // namespace lanewise::passes::inline common
