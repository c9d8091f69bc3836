// Small bridges to the interpreter that the runtime's bindings share.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <memory>
#include <string>
#include <string_view>

namespace lanewise::bindings {

namespace nb = nanobind;

/// A module's attribute, imported on first use and then kept for good. Use it with the GIL.
class Imported {
 public:
  constexpr Imported(const char* module, const char* name) : module_(module), name_(name) {}

  nb::handle get() {
    if (object_ == nullptr) load();
    return object_;
  }
  PyTypeObject* type() { return reinterpret_cast<PyTypeObject*>(get().ptr()); }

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
