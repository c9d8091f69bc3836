// The check, at each launch or call, that what Python's state held at compile time is still there.
#pragma once

#include <algorithm>
#include <functional>

#include "interpreter/casters.h"
#include "interpreter/reference.h"
#include "runtime/command.h"

namespace lanewise::interpreter {

/// Made from a tuple of a holder, a key, a value and, unless it is a `Name`, a kind.
class Dependency {
 public:
  /// The numbers are shared with Python.
  enum class Kind : std::uint8_t {
    /// A dict's entry, a cell's contents or an attribute is the value. If the key is `...`, the
    /// value is a tuple of all that the holder had: a list's items, or a dict's keys and values by
    /// turns.
    Name,
    Attribute,  ///< The same for an attribute of any holder, a dict too.
    Item,       ///< A list's item at the key is the value.
    Iteration,  ///< `key(holder)` yields the members of the value, a tuple.
    Instance,   ///< The holder's class is the key, and its `__dict__` the value or None.
    Class,      ///< The holder's `class_version` is the value.
    Function,   ///< The value holds the function's code, defaults and keyword defaults.
    Layout,     ///< The array's elements stay where they are now, with this shape and dtype.
    Result,     ///< `holder(*key)` gives the value.
  };

  explicit Dependency(nb::handle fields);

  bool holds() { return (witness_ != nullptr && *witness_ == witnessed_) || check(); }
  void traverse(Visitor& visit) const {
    holder_.traverse(visit);
    visit(key_);
    value_.traverse(visit);
  }

 private:
  friend class Dependencies;

  bool check();
  bool compare();
  bool holds_name();
  bool holds_in_dict();
  bool holds_layout() const;
  /// Takes over the result of a call to CPython. One that has raised is like an unbound name.
  bool is_value(PyObject* found) const;

  /// A word of the holder's that changes whenever the answer may, and its value at the last "yes".
  using Word [[gnu::may_alias]] = std::uint64_t;
  const Word* witness_ = nullptr;
  Word witnessed_ = 0;

  Kind kind_ = Kind::Name;
  Reference holder_;
  nb::object key_;
  Reference value_;  ///< Null if the name must stay unbound.
  /// Where the key was last seen in the dict, since looking there is quicker than hashing. Or an
  /// item's index, or a class's version.
  Py_ssize_t position_ = -1;
  std::shared_ptr<const runtime::View> layout_;
};

/// While it is set, functions and kernels do not `traverse` what has anchors.
inline bool is_hiding_anchored = false;

class Dependencies : public runtime::Guard {
 public:
  explicit Dependencies(nb::handle tuples) {
    for (const nb::handle fields : tuples) all_.emplace_back(fields);
  }
  bool holds() final {
    return std::ranges::all_of(all_, [](Dependency& each) { return each.holds(); });
  }
  void traverse(Visitor& visit) const {
    for (const Dependency& each : all_) each.traverse(visit);
    for (const Reference& each : anchors) each.traverse(visit);
    visit(kept);
  }
  bool is_hidden() const { return is_hiding_anchored && !anchors.empty(); }
  /// The classes and instances whose attributes it guards.
  std::vector<nb::handle> owners() const;
  /// The objects that it expects in dicts and cells.
  std::vector<nb::handle> variables() const;
  /// Those that may be made weak, if whoever holds this drops it when one of them dies.
  void for_each_reference(const std::function<void(Reference&)>& change);

  std::vector<nb::object> kept;    ///< The constants of what it guards.
  std::vector<Reference> anchors;  ///< The objects without which that can serve no call.

 private:
  std::vector<Dependency> all_;
};

/// A number that changes whenever an attribute of the class or of a base does. 0 if there is none.
unsigned class_version(nb::handle type);

}  // namespace lanewise::interpreter
