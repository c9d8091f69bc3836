// Calls into Python, its lock and its cycle collector.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <exception>
#include <functional>
#include <memory>
#include <span>

#include "support/scopes.h"

namespace lanewise::interpreter {

namespace nb = nanobind;

/// Every call that may run Python code goes through this. A daemon thread may be ended in the
/// middle of such code at exit, and must not then unwind through our destructors without the GIL.
/// `keywords` is null or a tuple that names the last arguments.
nb::object call_with(nb::handle callable, std::span<PyObject* const> arguments,
                     nb::handle keywords = {});

template <typename Value>
auto as_python(const Value& value) {
  if constexpr (std::is_base_of_v<nb::handle, Value>) {
    return nb::handle(value);
  } else {
    return nb::cast(value, nb::rv_policy::copy);
  }
}

template <typename... Values>
nb::object call(nb::handle callable, const Values&... values) {
  return call_with(callable, std::array<PyObject*, sizeof...(Values)>{as_python(values).ptr()...});
}

/// An attribute that is looked up on first use, and then kept for good. Use it with the GIL.
class Lazy {
 public:
  constexpr Lazy() = default;
  constexpr Lazy(Lazy& holder, const char* name) : holder_(&holder), name_(name) {}
  /// `module` is never one of Lanewise's.
  constexpr Lazy(const char* module, const char* name) : module_(module), name_(name) {}

  void set(nb::handle object) { object_ = object.inc_ref().ptr(); }
  nb::handle get() {
    if (object_ == nullptr) load();
    return object_;
  }
  PyTypeObject* type() { return reinterpret_cast<PyTypeObject*>(get().ptr()); }

  template <typename... Values>
  nb::object operator()(const Values&... values) {
    return call(get(), values...);
  }
  /// Calls one of its members, which is looked up each time, and so is for what is rare.
  template <typename... Values>
  nb::object ask(const char* member, const Values&... values) {
    return call(find(member), values...);
  }

 private:
  void load();
  nb::object find(const char* member);

  Lazy* holder_ = nullptr;
  const char* module_ = nullptr;
  const char* name_ = nullptr;
  PyObject* object_ = nullptr;
};

/// What Python has passed to `_core.register`: a `_core.Hooks`, whose members the stub types.
inline constinit Lazy hooks;
inline constinit Lazy dtype_class(hooks, "dtype_class");
inline constinit Lazy numpy_array("numpy", "ndarray");

/// Holds the GIL while it lives, on any thread.
class WithGil : Immovable {
 public:
  WithGil();
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_{};
};

/// Takes the GIL back after `PyEval_SaveThread`.
void restore_thread(void* state);

/// A reference that the core can hold, and drop on any thread.
std::shared_ptr<const void> keep(nb::handle object);

/// The same for what an object of a bound class holds.
template <typename Class>
std::shared_ptr<Class> keep_as(nb::handle object) {
  return {keep(object), nb::cast<Class*>(object)};
}

/// Takes over the result of a call to CPython, and throws if that failed.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Sets the Python error that nanobind would set, for a slot that it does not wrap.
void set_python_error(const std::exception_ptr& exception) noexcept;

inline std::span<PyObject*> items_of(PyObject* tuple) {
  return {PySequence_Fast_ITEMS(tuple), static_cast<std::size_t>(PyTuple_GET_SIZE(tuple))};
}

/// Of what `convert` makes of each item.
template <typename Items, typename Convert>
nb::object tuple_of(const Items& items, const Convert& convert) {
  nb::object tuple = checked(PyTuple_New(std::ssize(items)));
  for (Py_ssize_t at = 0; const auto& item : items) {
    PyTuple_SET_ITEM(tuple.ptr(), at++, nb::object(convert(item)).release().ptr());
  }
  return tuple;
}

inline nb::object tuple_of(std::span<PyObject* const> items) {
  return tuple_of(items, [](PyObject* item) { return nb::borrow(item); });
}

/// Shows references to the cycle collector.
struct Visitor {
  void operator()(nb::handle object) {
    if (result == 0 && object.is_valid()) result = visit(object.ptr(), context);
  }
  void operator()(std::span<const nb::object> objects) {
    for (const nb::object& object : objects) (*this)(object);
  }
  visitproc visit;
  void* context;
  int result = 0;
};

template <typename Function>
PyType_Slot slot(int number, Function* function) {
  return {number, reinterpret_cast<void*>(function)};
}

/// The slots of a class that has `clear()`, and `others`.
template <typename Class, auto Traverse = &Class::traverse, typename... Slots>
nb::type_slots collected(Slots... others) {
  const auto traverse = [](PyObject* self, visitproc visit, void* context) {
    Visitor visitor{visit, context};
    visitor(nb::handle(Py_TYPE(self)));
    if (nb::inst_ready(self)) std::invoke(Traverse, *nb::inst_ptr<Class>(self), visitor);
    return visitor.result;
  };
  const auto clear = [](PyObject* self) {
    if (nb::inst_ready(self)) nb::inst_ptr<Class>(self)->clear();
    return 0;
  };
  static const std::array slots{slot(Py_tp_traverse, +traverse), slot(Py_tp_clear, +clear),
                                others..., PyType_Slot{}};
  return nb::type_slots(slots.data());
}

}  // namespace lanewise::interpreter
