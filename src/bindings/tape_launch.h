// What the tape learns from the launches of kernels, which it cannot differentiate.
#pragma once

#include "bindings/call.h"

namespace lanewise::bindings::tape {

/// False only if no tensor requires a gradient, and then nothing here need be called.
bool is_in_use();

/// Notes its writes. If it reads a tensor that requires a gradient, what it writes becomes opaque,
/// so that a backward pass through it raises instead of missing a term.
void note_launch(const Binding& binding);
/// Notes its writes alone.
void note_replay(const Binding& binding);

}  // namespace lanewise::bindings::tape
