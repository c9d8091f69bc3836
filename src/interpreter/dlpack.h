// Sharing memory with other libraries by DLPack 1.x, and by the unversioned form before it.
#pragma once

#include "interpreter/casters.h"

namespace lanewise::interpreter {

/// Fills `view` through the object's `__dlpack__`, and gives what keeps the memory alive.
nb::object import_dlpack(nb::handle object, runtime::View& view);

/// Fills `view` through the C functions that the object's type offers, without any allocation.
/// Gives false if it offers none. The object itself keeps the memory alive.
bool borrow_dlpack(nb::handle object, runtime::View& view);

nb::object export_dlpack(const runtime::Tensor& tensor, bool versioned, bool copied);

}  // namespace lanewise::interpreter
