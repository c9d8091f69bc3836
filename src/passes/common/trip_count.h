#pragma once

#include "ir/builder.h"

namespace lanewise::passes::inline common {

/// The number of iterations of `range(start, stop, step)`, capped at the greatest int64.
ir::Value* trip_count(ir::Builder& build, ir::Value* start, ir::Value* stop, ir::Value* step);

}  // namespace lanewise::passes::inline common
