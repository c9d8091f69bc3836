// Hands a native tensor to Python.
#pragma once

#include "bindings/python.h"
#include "runtime/tensor.h"

namespace lanewise::bindings {

/// Gives a new `lanewise.Tensor`.
nb::object wrap(runtime::Tensor tensor);

nb::object to_tuple(runtime::Extents numbers);

}  // namespace lanewise::bindings
