// The containers that a fused function looks into: tuples, lists, slices, dicts, dataclasses, and
// other objects that compare by value and have no hash.
#pragma once

#include <functional>

#include "bindings/python.h"

namespace lanewise::bindings {

/// `name` is a dict's key or an attribute's name, and is null in a tuple, a list or a slice.
using MemberVisitor = std::function<void(nb::handle name, nb::handle member)>;

/// Gives false, having visited nothing, if `value` is no container.
bool visit_members(nb::handle value, const MemberVisitor& visit);

/// The members as a list of pairs, with None for a missing name, or None for what is no container.
nb::object list_members(nb::handle value);

}  // namespace lanewise::bindings
