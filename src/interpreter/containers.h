// The containers that a fused function looks into: a tuple, a list, a slice, a dict, a dataclass,
// or another object that compares by value and has no hash.
#pragma once

#include "interpreter/bridge.h"

namespace lanewise::interpreter {

/// `name` is a dict's key or an attribute's name, and is null in a tuple, a list or a slice.
using MemberVisitor = std::function<void(nb::handle name, nb::handle member)>;

/// Gives false, having visited nothing, if `value` is no container.
bool visit_members(nb::handle value, const MemberVisitor& visit);

/// Pairs of a name or None, and a value. Anything but a container gives None.
nb::object list_members(nb::handle value);

/// A class written in Python may call objects equal that a function can tell apart.
bool is_plain_value(nb::handle object);

}  // namespace lanewise::interpreter
