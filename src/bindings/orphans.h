// Frees a trace, or a kernel's IR, when an object that it needs, such as a model, is deleted.
//
// A trace holds such an *anchor* weakly, and goes as soon as that does. But it also holds what it
// has read of the anchor, which may lead back to it, and some classes have no weak references.
// Those anchors are found by counting references, as Python's collector finds cycles. So are
// all of a kernel's, whose keys hold them.
#pragma once

#include "bindings/array_function.h"

namespace lanewise::bindings {

/// For a trace that its function is about to keep.
void anchor(Trace& trace);

/// For a guard that a kernel is about to keep, with the `constant_key` of each of its constants.
/// Gives whether any of those holds an anchor.
bool anchor(Dependencies& guard, std::span<const nb::handle> keys);

/// Drops all that has an anchor to which only anchored things still lead.
void drop_orphans();

}  // namespace lanewise::bindings
