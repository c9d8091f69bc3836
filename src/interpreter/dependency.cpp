#include "interpreter/dependency.h"

#include "interpreter/arrays.h"
#include "interpreter/constants.h"

namespace lanewise::interpreter {
namespace {

constinit Lazy unbound(hooks, "unbound");

/// Finding a key's position takes a pass over the dict, which a kernel that is defined afresh for
/// each launch would never earn back.
constexpr Py_ssize_t kChecksBeforeSearch = 16;

bool has_same_members(PyObject* container, PyObject* tuple) {
  const Py_ssize_t length = PyTuple_GET_SIZE(tuple);
  PyObject** known = PySequence_Fast_ITEMS(tuple);
  if (PyList_Check(container)) {
    return PyList_GET_SIZE(container) == length &&
           std::equal(known, known + length, PySequence_Fast_ITEMS(container));
  }
  if (2 * PyDict_GET_SIZE(container) != length) return false;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t next = 0; PyDict_Next(container, &next, &key, &value) != 0; known += 2) {
    if (key != known[0] || value != known[1]) return false;
  }
  return true;
}

bool yields_same_members(nb::handle iterate, nb::handle container, nb::handle tuple) {
  const nb::object members = checked(PySequence_List(call(iterate, container).ptr()));
  return has_same_members(members.ptr(), tuple.ptr());
}

bool has_same_dict(PyObject* instance, PyObject* dict) {
  if (dict == Py_None) return true;
  const nb::object found = nb::steal(PyObject_GenericGetDict(instance, nullptr));
  if (!found.is_valid()) PyErr_Clear();
  return found.is(dict);
}

bool has_same_parts(PyObject* function, PyObject* tuple) {
  const auto is_at = [&](Py_ssize_t index, PyObject* part) {
    return PyTuple_GET_ITEM(tuple, index) == (part != nullptr ? part : Py_None);
  };
  return is_at(0, PyFunction_GET_CODE(function)) && is_at(1, PyFunction_GET_DEFAULTS(function)) &&
         is_at(2, PyFunction_GET_KW_DEFAULTS(function));
}

}  // namespace

unsigned class_version(nb::handle type) {
  static PyObject* const any_name = PyUnicode_InternFromString("__init__");
  auto* object = reinterpret_cast<PyTypeObject*>(type.ptr());
  if (object->tp_version_tag == 0) _PyType_Lookup(object, any_name);  // It assigns a new one.
  return object->tp_version_tag;
}

Dependency::Dependency(nb::handle fields)
    : holder_(nb::object(fields[0])),
      key_(fields[1]),
      value_(nb::object(fields[2])),
      position_(-kChecksBeforeSearch) {
  if (nb::len(fields) > 3) kind_ = nb::cast<Kind>(fields[3]);
  if (kind_ == Kind::Item) position_ = nb::cast<Py_ssize_t>(key_);
  if (kind_ == Kind::Class) position_ = nb::cast<Py_ssize_t>(value_.get());
  if (PythonArray array; kind_ == Kind::Layout && array.open(holder_.get())) {
    layout_ = std::make_shared<runtime::View>(array.view());
  }
  if (value_.get().is(unbound.get())) value_ = {};
}

bool Dependency::check() {
  static_assert(sizeof(Word) == sizeof(PyObject*));
  PyObject* holder = holder_.get().ptr();
  const void* word = nullptr;
  if (kind_ == Kind::Name && PyCell_Check(holder)) {
    word = &reinterpret_cast<PyCellObject*>(holder)->ob_ref;
  } else if (kind_ == Kind::Name && PyFunction_Check(holder) &&
             value_.get().is(PyFunction_GET_CODE(holder))) {
    word = &reinterpret_cast<PyFunctionObject*>(holder)->func_code;
#if PY_VERSION_HEX < 0x030C0000
  } else if (kind_ == Kind::Name && PyDict_Check(holder)) {
    word = &reinterpret_cast<PyDictObject*>(holder)->ma_version_tag;
#endif
  }
  const auto* witness = static_cast<const Word*>(word);
  const Word before = witness != nullptr ? *witness : 0;
  if (!compare()) return false;
  witness_ = witness;
  witnessed_ = before;
  return true;
}

bool Dependency::compare() {
  if (kind_ == Kind::Name) return holds_name();
  const nb::object kept = nb::borrow(holder_.get());
  PyObject* holder = kept.ptr();
  switch (kind_) {
    case Kind::Item: {
      const Py_ssize_t length = PyList_GET_SIZE(holder);
      const Py_ssize_t index = position_ < 0 ? position_ + length : position_;
      return index >= 0 && index < length && value_.get().is(PyList_GET_ITEM(holder, index));
    }
    case Kind::Iteration: return yields_same_members(key_, holder_.get(), value_.get());
    case Kind::Instance:
      return key_.is(holder_.get().type()) && has_same_dict(holder, value_.get().ptr());
    case Kind::Class:
      return position_ != 0 && reinterpret_cast<PyTypeObject*>(holder)->tp_version_tag == position_;
    case Kind::Function:
      return PyFunction_Check(holder) && has_same_parts(holder, value_.get().ptr());
    case Kind::Layout: return holds_layout();
    case Kind::Result: return is_value(PyObject_Call(holder, key_.ptr(), nullptr));
    default: return is_value(PyObject_GenericGetAttr(holder, key_.ptr()));
  }
}

bool Dependency::holds_name() {
  PyObject* holder = holder_.get().ptr();
  if (key_.is(Py_Ellipsis)) return has_same_members(holder, value_.get().ptr());
  if (PyDict_Check(holder)) return holds_in_dict();
  if (PyCell_Check(holder)) return PyCell_GET(holder) == value_.get().ptr();
  return is_value(PyObject_GetAttr(holder, key_.ptr()));
}

bool Dependency::is_value(PyObject* found) const {
  const nb::object owned = nb::steal(found);
  if (found == nullptr) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
    PyErr_Clear();
  }
  return is_same_constant(owned, value_.get());
}

bool Dependency::holds_layout() const {
  PythonArray array;
  return layout_ && array.try_open(holder_.get()) && array.view().dtype == layout_->dtype &&
         runtime::has_same_elements(array.view(), *layout_);
}

bool Dependency::holds_in_dict() {
  PyObject* dict = holder_.get().ptr();
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  if (Py_ssize_t next = position_; next >= 0) {
    if (PyDict_Next(dict, &next, &key, &value) != 0 && key == key_.ptr()) {
      return value == value_.get().ptr();
    }
    position_ = -kChecksBeforeSearch;
  }
  PyObject* found = PyDict_GetItemWithError(dict, key_.ptr());
  if (found == nullptr) {
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  } else if (++position_ == 0) {
    for (Py_ssize_t next = 0; PyDict_Next(dict, &next, &key, &value) != 0; position_ = next) {
      if (value != found || !is_same_constant(key, key_)) continue;
      key_ = nb::borrow(key);
      break;
    }
  }
  return found == value_.get().ptr();
}

std::vector<nb::handle> Dependencies::owners() const {
  using enum Dependency::Kind;
  std::vector<nb::handle> found;
  for (const Dependency& each : all_) {
    if (each.kind_ == Instance || each.kind_ == Class) found.push_back(each.holder_.get());
  }
  return found;
}

std::vector<nb::handle> Dependencies::variables() const {
  std::vector<nb::handle> found;
  for (const Dependency& each : all_) {
    PyObject* holder = each.holder_.get().ptr();
    const bool is_variable = PyDict_Check(holder) || PyCell_Check(holder);
    if (is_variable && each.value_.get().is_valid()) found.push_back(each.value_.get());
  }
  return found;
}

void Dependencies::for_each_reference(const std::function<void(Reference&)>& change) {
  using enum Dependency::Kind;
  for (Dependency& each : all_) {
    if (each.kind_ == Instance || each.kind_ == Attribute || each.kind_ == Function) {
      change(each.holder_);
    }
    change(each.value_);
  }
}

}  // namespace lanewise::interpreter
