#include "interpreter/scalars.h"

namespace lanewise::interpreter {
namespace {

constinit Lazy numpy_scalar("numpy", "generic");
constinit Lazy numpy_bool("numpy", "bool_");
constinit Lazy numpy_floating("numpy", "floating");

std::optional<ScalarKind> unusual_kind(PyObject* object) {
  if (Py_IS_TYPE(object, tensor_class.type()) || Py_IS_TYPE(object, numpy_array.type())) return {};
  if (PyObject_TypeCheck(object, numpy_scalar.type())) {
    if (PyObject_TypeCheck(object, numpy_bool.type())) return ScalarKind::Bool;
    if (PyObject_TypeCheck(object, numpy_floating.type())) return ScalarKind::Float;
    const std::string_view name = Py_TYPE(object)->tp_name;
    if (name.ends_with("bfloat16") || name.starts_with("ml_dtypes.float")) return ScalarKind::Float;
  } else if (PyMapping_Check(object) != 0) {
    // Arrays have `__index__` too, but unlike numbers they can be subscripted.
    return std::nullopt;
  }
  if (PyIndex_Check(object) != 0) return ScalarKind::Int;
  if (PyFloat_Check(object)) return ScalarKind::Float;
  return std::nullopt;
}

}  // namespace

std::optional<ScalarKind> scalar_kind(nb::handle object) {
  if (PyBool_Check(object.ptr())) return ScalarKind::Bool;
  if (PyLong_Check(object.ptr())) return ScalarKind::Int;
  if (PyFloat_CheckExact(object.ptr())) return ScalarKind::Float;
  return unusual_kind(object.ptr());
}

std::optional<std::int64_t> to_int64(nb::handle object) {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow != 0) return std::nullopt;
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

std::optional<double> to_double(nb::handle object) {
  const double value = PyFloat_AsDouble(object.ptr());
  if (value != -1 || PyErr_Occurred() == nullptr) return value;
  if (PyErr_ExceptionMatches(PyExc_OverflowError) == 0) throw nb::python_error();
  PyErr_Clear();
  return std::nullopt;
}

}  // namespace lanewise::interpreter
