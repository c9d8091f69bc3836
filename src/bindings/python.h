// Small bridges to the interpreter that the runtime's bindings share.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace lanewise::bindings {

namespace nb = nanobind;

/// Every call that may run Python code goes through this. A daemon thread may be ended in the
/// middle of such code at exit, and must not then unwind through our destructors without the GIL.
/// `keywords` is null or a tuple that names the last arguments.
nb::object call_with(nb::handle callable, std::span<PyObject* const> arguments,
                     nb::handle keywords = {});

template <typename... Objects>
nb::object call(nb::handle callable, const Objects&... arguments) {
  return call_with(callable, std::array<PyObject*, sizeof...(Objects)>{arguments.ptr()...});
}

/// A module's attribute, imported on first use and then kept for good. Use it with the GIL.
class Imported {
 public:
  constexpr Imported(const char* module, const char* name) : module_(module), name_(name) {}

  nb::handle get() {
    if (object_ == nullptr) load();
    return object_;
  }
  PyTypeObject* type() { return reinterpret_cast<PyTypeObject*>(get().ptr()); }

  template <typename... Objects>
  nb::object operator()(const Objects&... arguments) {
    return call(get(), arguments...);
  }

 private:
  void load();

  const char* module_;
  const char* name_;
  PyObject* object_ = nullptr;
};

/// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// Holds the GIL while it lives, on any thread.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_{};
};

/// A reference that the core can hold, and drop on any thread.
std::shared_ptr<const void> keep(nb::handle object);

/// Takes over the result of a call to CPython, and throws if that failed.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Sets the Python error that nanobind would set, for a slot that it does not wrap.
void set_python_error(const std::exception_ptr& exception) noexcept;

/// Both keep bytes that are not UTF-8, as paths may have.
std::string to_text(nb::handle string);
nb::object to_str(std::string_view text);

/// For errors: "None", "3.5 (a float)" or "a list".
std::string describe_object(nb::handle object);

}  // namespace lanewise::bindings
