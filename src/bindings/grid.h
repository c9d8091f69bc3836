// What stands between the brackets of a launch.
#pragma once

#include "interpreter/scalars.h"
#include "runtime/grid_rules.h"

namespace lanewise::bindings {

using namespace interpreter;

inline bool is_sequence(nb::handle object) {
  return PyTuple_Check(object.ptr()) || PyList_Check(object.ptr());
}

inline nb::object item_of(nb::handle sequence, Py_ssize_t index) {
  return checked(PySequence_GetItem(sequence.ptr(), index));
}

inline std::int64_t read_extent(nb::handle object, const char* what) {
  const std::optional<ScalarKind> kind = scalar_kind(object);
  if (kind == ScalarKind::Int) return runtime::checked_extent(to_int64(object), what);
  runtime::refuse_extent(what, describe_object(object), kind == ScalarKind::Float);
}

inline runtime::GridExtents read_extents(nb::handle object, const char* what) {
  if (!is_sequence(object)) return {read_extent(object, what), 1, 1};
  const Py_ssize_t count = PySequence_Fast_GET_SIZE(object.ptr());
  runtime::check_axes(count, what);
  runtime::GridExtents extents{1, 1, 1};
  for (Py_ssize_t axis = 0; axis < count; ++axis) {
    extents[axis] = read_extent(item_of(object, axis), what);
  }
  return extents;
}

inline bool names_threads(nb::handle object) {
  if (!is_sequence(object) || PySequence_Fast_GET_SIZE(object.ptr()) != 2) return false;
  const auto is_part = [](nb::handle item) {
    return is_sequence(item) || PyCallable_Check(item.ptr()) != 0;
  };
  return is_part(item_of(object, 0)) || is_part(item_of(object, 1));
}

/// `make_meta` gives the dict that a grid function takes. Programs have `usual_threads` unless the
/// subscript says otherwise.
template <typename MakeMeta>
runtime::Grid read_grid(nb::handle subscript, const MakeMeta& make_meta, int usual_threads) {
  if (PyLong_CheckExact(subscript.ptr())) {
    if (const std::int64_t count = to_int64(subscript).value_or(-1); count >= 0)
      return runtime::make_grid({count, 1, 1}, {usual_threads, 1, 1});
  }
  const auto evaluate = [&](nb::handle part) {
    return PyCallable_Check(part.ptr()) != 0 ? call(part, make_meta()) : nb::borrow(part);
  };
  const nb::object whole = evaluate(subscript);
  if (!names_threads(whole))
    return runtime::make_grid(read_extents(whole, "grid"), {usual_threads, 1, 1});
  const runtime::GridExtents programs = read_extents(evaluate(item_of(whole, 0)), "grid");
  return runtime::make_grid(programs,
                            read_extents(evaluate(item_of(whole, 1)), "shape of a program"));
}

}  // namespace lanewise::bindings
