// The limits of a launch's grid.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/launch.h"

namespace lanewise::runtime {

/// No extent is negative.
using GridExtents = std::array<std::int64_t, 3>;

/// Throws a Launch error.
Grid make_grid(const GridExtents& programs, const GridExtents& threads);

}  // namespace lanewise::runtime
