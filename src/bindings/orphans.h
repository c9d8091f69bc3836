// Frees a trace when an object that it needs, such as a model, is deleted.
//
// A trace holds such an *anchor* weakly, and goes as soon as that does. But it also holds what it
// has read of the anchor, which may lead back to it, and some classes have no weak references.
// Those anchors are found by counting references, as Python's collector finds cycles.
#pragma once

#include "bindings/array_function.h"

namespace lanewise::bindings {

/// For a trace that its function is about to keep.
void anchor(Trace& trace);

/// Drops every trace that has an anchor which only traces still lead to.
void drop_orphans();

}  // namespace lanewise::bindings
