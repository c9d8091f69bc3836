// The check, at each launch, that the names which a kernel uses still mean the same.
#pragma once

#include "bindings/python.h"

namespace lanewise::bindings {

/// The native form of a `lanewise._reader.Dependency`. If its key is `...`, its value is a tuple
/// of all that the holder had: a list's items, or a dict's keys and values by turns.
class Dependency {
 public:
  explicit Dependency(nb::handle triple);

  bool holds();
  int traverse(visitproc visit, void* arg) const;

 private:
  bool holds_in_dict();

  nb::object holder_;
  nb::object key_;
  nb::object value_;  ///< Null if the name must stay unbound.
  /// Where the key was last seen in the dict. Looking there is quicker than hashing.
  Py_ssize_t position_ = -1;
};

}  // namespace lanewise::bindings
