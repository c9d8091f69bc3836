#include "interpreter/constants.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

namespace lanewise::interpreter {
namespace {

constinit Lazy numpy_int64("numpy", "int64");
constinit Lazy numpy_float64("numpy", "float64");
constinit Lazy key_in_python(hooks, "constant_key");

bool is_compared_by_value(PyObject* value) {
  return PyLong_CheckExact(value) || PyUnicode_CheckExact(value);
}

bool is_simple(PyObject* value) {
  return is_compared_by_value(value) || PyFloat_CheckExact(value) || PyBool_Check(value) ||
         value == Py_None || PyFunction_Check(value) || PyType_Check(value) ||
         Py_IS_TYPE(value, dtype_class.type());
}

std::uint64_t bits_of(PyObject* real) {
  const double value = PyFloat_AS_DOUBLE(real);
  return std::isnan(value) ? ~std::uint64_t{0} : std::bit_cast<std::uint64_t>(value);
}

}  // namespace

nb::object constant_key(nb::handle value) {
  PyObject* object = value.ptr();
  if (is_simple(object)) return nb::borrow(value);
  // A kernel reads these two as Python's own numbers, and sizes and scales often come as them.
  if (Py_IS_TYPE(object, numpy_int64.type())) return checked(PyNumber_Index(object));
  if (Py_IS_TYPE(object, numpy_float64.type())) return nb::float_(PyFloat_AS_DOUBLE(object));
  if (PyTuple_CheckExact(object) && std::ranges::all_of(items_of(object), is_simple)) {
    return nb::borrow(value);
  }
  nb::object key = key_in_python(value);
  return key.is_none() ? nb::object() : key;
}

std::size_t hash_constant(nb::handle key) {
  PyObject* object = key.ptr();
  if (is_compared_by_value(object)) return static_cast<std::size_t>(PyObject_Hash(object));
  if (PyFloat_CheckExact(object)) return bits_of(object);
  if (!PyTuple_CheckExact(object)) return std::hash<PyObject*>()(object);
  std::size_t hash = 0;
  for (PyObject* item : items_of(object)) hash = hash * 1000003 + hash_constant(item);
  return hash;
}

bool is_same_constant(nb::handle first, nb::handle second) {
  PyObject* a = first.ptr();
  PyObject* b = second.ptr();
  if (a == b) return true;
  if (a == nullptr || b == nullptr || Py_TYPE(a) != Py_TYPE(b)) return false;
  if (is_compared_by_value(a)) return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
  if (PyFloat_CheckExact(a)) return bits_of(a) == bits_of(b);
  return PyTuple_CheckExact(a) && std::ranges::equal(items_of(a), items_of(b), is_same_constant);
}

}  // namespace lanewise::interpreter
