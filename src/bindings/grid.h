// What stands between the brackets of a launch.
#pragma once

#include <functional>

#include "bindings/python.h"
#include "runtime/launch.h"

namespace lanewise::bindings {

/// `make_meta` gives the dict that a grid function takes. Throws a Launch error.
runtime::Grid read_grid(nb::handle subscript, const std::function<nb::object()>& make_meta);

}  // namespace lanewise::bindings
