// A reference to a Python object that can be made weak.
#pragma once

#include "interpreter/bridge.h"

namespace lanewise::interpreter {

class Reference {
 public:
  Reference() = default;
  explicit Reference(nb::handle object) : held_(nb::borrow(object)) {}
  /// It is weak, and calls `on_death`, if the object's class allows that.
  Reference(nb::handle object, nb::handle on_death)
      : is_weak_(PyType_SUPPORTS_WEAKREFS(Py_TYPE(object.ptr())) != 0),
        held_(is_weak_ ? checked(PyWeakref_NewRef(object.ptr(), on_death.ptr()))
                       : nb::borrow(object)) {}

  /// Once the object has died, this gives one that no program has.
  nb::handle get() const { return is_weak_ && !is_dead() ? referent() : held_.ptr(); }
  bool is_dead() const { return is_weak_ && (referent() == Py_None || Py_REFCNT(referent()) == 0); }
  /// It hides a weak reference, since the collector skips the callback of one that is garbage.
  void traverse(Visitor& visit) const {
    if (!is_weak_) visit(held_);
  }

 private:
  PyObject* referent() const { return reinterpret_cast<PyWeakReference*>(held_.ptr())->wr_object; }

  bool is_weak_ = false;
  nb::object held_;
};

}  // namespace lanewise::interpreter
