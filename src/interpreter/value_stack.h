// The variables and operands of a running Python frame, which no public interface shows. A trace
// function needs them to see what an instruction is about to work on.
#pragma once

#include "interpreter/bridge.h"

namespace lanewise::interpreter {

/// Slots above the top of the stack hold dead pointers, so the caller must know its depth.
nb::object read_slots(nb::handle frame, Py_ssize_t begin, Py_ssize_t end, nb::handle empty);
void write_slot(nb::handle frame, Py_ssize_t index, nb::handle value);

}  // namespace lanewise::interpreter
