#include "bindings/call_signature.h"

#include <algorithm>
#include <bit>

#include "interpreter/containers.h"
#include "interpreter/scalars.h"

namespace lanewise::bindings {

bool SignatureReader::has_objects(std::span<const Reference> others) const {
  return std::ranges::equal(others, objects, [](const Reference& known, nb::handle b) {
    const nb::handle a = known.get();
    return a.is(b) || (a.type().is(b.type()) && is_plain_value(a) && a.equal(b));
  });
}

void SignatureReader::add_object(nb::handle object) {
  const Py_hash_t hash = is_plain_value(object) ? PyObject_Hash(object.ptr())
                                                : reinterpret_cast<Py_hash_t>(object.ptr());
  if (hash == -1) {
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();
    throw UnsuitableArray("an array, or a constant that can be compared with a later call's",
                          describe_object(object));
  }
  signature_.add(Tag::Object, static_cast<std::uint64_t>(hash));
  objects.push_back(nb::borrow(object));
}

bool SignatureReader::add_array(nb::handle value, std::size_t parameter) {
  PythonInput& input = inputs.emplace_back(value, parameter);
  if (!input.opened.open(value)) {
    inputs.pop_back();
    return false;
  }
  input.set(input.opened);
  // JAX's weak arrays have other result types, and so count as another class.
  const bool is_weak = tells_classes_ && input.opened.library() == calls::Library::Other &&
                       nb::getattr(value, "weak_type", Py_False).is(Py_True);
  const auto kind = std::bit_cast<std::uintptr_t>(Py_TYPE(value.ptr())) + (is_weak ? 1 : 0);
  signature_.add(input, tells_classes_ ? kind : 0);
  return true;
}

bool SignatureReader::add_simple(nb::handle value) {
  PyObject* object = value.ptr();
  if (value.is_none()) {
    signature_.add(Tag::None);
  } else if (PyBool_Check(object)) {
    signature_.add(Tag::Bool, object == Py_True ? 1 : 0);
  } else if (const auto integer = PyLong_CheckExact(object) ? to_int64(value) : std::nullopt) {
    signature_.add(Tag::Int, static_cast<std::uint64_t>(*integer));
  } else if (PyFloat_CheckExact(object)) {
    // By its bits, because 0.0 and -0.0 give different results and a NaN must equal itself.
    signature_.add(Tag::Float, std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(object)));
  } else if (PyUnicode_CheckExact(object) || PyType_Check(object) || PyFunction_Check(object) ||
             Py_IS_TYPE(object, dtype_class.type())) {
    add_object(value);
  } else {
    return false;
  }
  return true;
}

void SignatureReader::add_value(nb::handle value, std::size_t parameter, int depth) {
  signature_.check_size(depth);
  if (add_simple(value)) return;
  const bool is_sequence = PyTuple_CheckExact(value.ptr()) || PyList_CheckExact(value.ptr());
  if (!is_sequence && add_array(value, parameter)) return;

  signature_.add(Tag::Begin);
  add_object(value.type());
  const bool is_container = visit_members(value, [&](nb::handle name, nb::handle member) {
    if (name.is_valid() && !add_simple(name)) add_object(name);
    add_value(member, parameter, depth + 1);
  });
  if (!is_container) {
    if (scalar_kind(value) == ScalarKind::Float) {
      add_simple(nb::float_(value));
    } else {
      if (PyAnySet_Check(value.ptr())) {
        for (const nb::handle member : value) add_simple(member);  // {1} equals {1.0}.
      }
      add_object(PySet_Check(value.ptr()) ? checked(PyFrozenSet_New(value.ptr()))
                                          : nb::borrow(value));
    }
  }
  signature_.add(Tag::End);
}

}  // namespace lanewise::bindings
