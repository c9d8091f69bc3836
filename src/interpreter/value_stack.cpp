#include "interpreter/value_stack.h"

#include <Python.h>
#include <frameobject.h>

#include <algorithm>

#if PY_VERSION_HEX >= 0x030B0000
#define Py_BUILD_CORE
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#endif
#include <internal/pycore_frame.h>
#undef Py_BUILD_CORE
#endif

namespace lanewise::interpreter {
namespace {

/// A frame's slots hold its variables and cells, and then its stack of operands.
auto* slots_of(nb::handle frame) {
  if (!PyFrame_Check(frame.ptr())) throw nb::type_error("needs a frame");
  auto* object = reinterpret_cast<PyFrameObject*>(frame.ptr());
#if PY_VERSION_HEX >= 0x030B0000
  return &object->f_frame->localsplus[0];
#else
  return &object->f_localsplus[0];
#endif
}

}  // namespace

nb::object read_slots(nb::handle frame, Py_ssize_t begin, Py_ssize_t end, nb::handle empty) {
  return tuple_of(std::span(slots_of(frame) + begin, std::max(end, begin) - begin), [&](auto slot) {
#if PY_VERSION_HEX >= 0x030E0000
    const bool is_object = !PyStackRef_IsNull(slot) && !PyStackRef_IsTaggedInt(slot);
    PyObject* value = is_object ? PyStackRef_AsPyObjectBorrow(slot) : nullptr;
#else
    PyObject* value = slot;
#endif
    return nb::borrow(value != nullptr ? value : empty.ptr());
  });
}

void write_slot(nb::handle frame, Py_ssize_t index, nb::handle value) {
  auto& slot = slots_of(frame)[index];
#if PY_VERSION_HEX >= 0x030E0000
  PyStackRef_XSETREF(slot, PyStackRef_FromPyObjectNew(value.ptr()));
#else
  Py_XSETREF(slot, Py_NewRef(value.ptr()));
#endif
}

}  // namespace lanewise::interpreter
