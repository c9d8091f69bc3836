#include "interpreter/containers.h"

namespace lanewise::interpreter {
namespace {

/// A visitor may run code that changes the dict, so each item is held while it is visited.
void visit_items(nb::handle dict, const MemberVisitor& visit) {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t next = 0; PyDict_Next(dict.ptr(), &next, &key, &value) != 0;) {
    visit(nb::borrow(key), nb::borrow(value));
  }
}

}  // namespace

bool visit_members(nb::handle value, const MemberVisitor& visit) {
  PyObject* object = value.ptr();
  if (PyTuple_Check(object) || PyList_Check(object)) {
    for (Py_ssize_t index = 0; index < PySequence_Fast_GET_SIZE(object); ++index) {
      visit({}, nb::borrow(PySequence_Fast_GET_ITEM(object, index)));
    }
    return true;
  }
  if (PyDict_Check(object)) {
    // An OrderedDict keeps its order apart from its entries.
    visit_items(PyODict_Check(object) ? call(nb::handle(&PyDict_Type), value) : value, visit);
    return true;
  }
  if (PySlice_Check(object)) {
    for (const char* name : {"start", "stop", "step"}) visit({}, value.attr(name));
    return true;
  }
  static PyObject* const dict_name = PyUnicode_InternFromString("__dict__");
  static PyObject* const fields_name = PyUnicode_InternFromString("__dataclass_fields__");
  if (const nb::object fields = nb::getattr(value.type(), fields_name, nb::none());
      PyDict_Check(fields.ptr())) {
    visit_items(fields, [&](nb::handle name, nb::handle /*field*/) {
      visit(name, nb::getattr(value, name, nb::none()));
    });
    // `__post_init__` may have set more.
    const nb::object attributes = nb::getattr(value, dict_name, nb::none());
    if (!PyDict_Check(attributes.ptr())) return true;
    visit_items(attributes, [&](nb::handle name, nb::handle member) {
      if (PyDict_Contains(fields.ptr(), name.ptr()) == 0) visit(name, member);
    });
    return true;
  }
  if (Py_TYPE(object)->tp_hash != PyObject_HashNotImplemented) return false;
  const nb::object attributes = nb::getattr(value, dict_name, nb::none());
  if (!PyDict_Check(attributes.ptr())) return false;
  visit_items(attributes, visit);
  return true;
}

nb::object list_members(nb::handle value) {
  nb::list members;
  const bool is_container = visit_members(value, [&](nb::handle name, nb::handle member) {
    members.append(nb::make_tuple(name.is_valid() ? name : nb::handle(Py_None), member));
  });
  return is_container ? nb::object(members) : nb::none();
}

bool is_plain_value(nb::handle object) {
  PyTypeObject* type = Py_TYPE(object.ptr());
  return !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) &&
         type->tp_hash != PyObject_HashNotImplemented;
}

}  // namespace lanewise::interpreter
