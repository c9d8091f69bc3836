// What stands between the brackets of a launch.
#pragma once

#include <functional>

#include "bindings/python.h"
#include "runtime/launch.h"

namespace lanewise::bindings {

/// `make_meta` gives the dict that a grid function takes. Programs have `usual_threads` unless the
/// subscript says otherwise. Throws a Launch error.
runtime::Grid read_grid(nb::handle subscript, const std::function<nb::object()>& make_meta,
                        int usual_threads);

}  // namespace lanewise::bindings
