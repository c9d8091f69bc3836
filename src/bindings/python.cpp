#include "bindings/python.h"

#include <unistd.h>

#include <functional>

#include "support/text.h"

namespace lanewise::bindings {
namespace {

/// While the interpreter exits, CPython ends a daemon thread that asks for the GIL by unwinding its
/// stack. Our destructors must not run without the GIL, so such a thread sleeps here instead.
[[gnu::noinline]] void take_gil_or_sleep(const std::function<void()>& take) {
  struct Sleeper {
    bool has_gil = false;
    ~Sleeper() {
      while (!has_gil) pause();
    }
  } sleeper;
  take();
  sleeper.has_gil = true;
}

}  // namespace

void Imported::load() {
  object_ = nb::getattr(nb::module_::import_(module_), name_).release().ptr();
}

WithoutGil::~WithoutGil() {
  take_gil_or_sleep([this] { PyEval_RestoreThread(state_); });
}

WithGil::WithGil() {
  take_gil_or_sleep([this] { state_ = PyGILState_Ensure(); });
}

std::shared_ptr<const void> keep(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* kept) {
            if (Py_IsInitialized() == 0) return;
            const WithGil gil;
            Py_DECREF(kept);
          }};
}

void set_python_error(const std::exception_ptr& exception) noexcept {
  // Only a function that nanobind wraps can reach its translators.
  const nb::object thrower = nb::cpp_function([&exception] { std::rethrow_exception(exception); });
  Py_XDECREF(PyObject_CallNoArgs(thrower.ptr()));
}

std::string to_text(nb::handle string) {
  PyObject* encoded = PyUnicode_AsEncodedString(string.ptr(), "utf-8", "surrogateescape");
  if (encoded == nullptr) {
    PyErr_Clear();
    encoded = PyUnicode_AsEncodedString(string.ptr(), "utf-8", "backslashreplace");
  }
  const nb::object bytes = checked(encoded);
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

nb::object to_str(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

std::string describe_object(nb::handle object) {
  if (object.is_none()) return "None";
  const std::string type = to_text(object.type().attr("__name__"));
  const bool starts_with_vowel = type.find_first_of("aeioAEIO") == 0;
  std::string kind = concat(starts_with_vowel ? "an " : "a ", type);
  int overflow = 0;
  if (PyLong_Check(object.ptr())) PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  const bool is_short =
      (PyLong_Check(object.ptr()) && overflow == 0) || PyFloat_Check(object.ptr());
  return is_short ? concat(to_text(nb::str(object)), " (", kind, ')') : kind;
}

}  // namespace lanewise::bindings
