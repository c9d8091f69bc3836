// A walk over all that some objects hold, which may be most of the heap.
#pragma once

#include "interpreter/bridge.h"

namespace lanewise::interpreter {

/// `parts_of` says what an instance of one of `classes` holds, and is asked once for each.
void walk_references(const nb::list& roots, const nb::tuple& classes, nb::handle parts_of);

}  // namespace lanewise::interpreter
