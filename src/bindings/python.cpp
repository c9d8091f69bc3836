#include "bindings/python.h"

#include <unistd.h>

#include "support/text.h"

namespace lanewise::bindings {
namespace {

/// While the interpreter exits, CPython ends a daemon thread that asks for the GIL by unwinding its
/// stack. Our destructors must not run without the GIL, so such a thread sleeps here instead.
template <typename Action>
[[gnu::noinline]] void sleep_if_ended(const Action& action) {
  struct Sleeper {
    bool has_returned = false;
    ~Sleeper() {
      while (!has_returned) pause();
    }
  } sleeper;
  action();
  sleeper.has_returned = true;
}

}  // namespace

nb::object call_with(nb::handle callable, std::span<PyObject* const> arguments,
                     nb::handle keywords) {
  const std::size_t positional = arguments.size() - (keywords.is_valid() ? nb::len(keywords) : 0);
  PyObject* result = nullptr;
  sleep_if_ended([&] {
    result = PyObject_Vectorcall(callable.ptr(), arguments.data(), positional, keywords.ptr());
  });
  return checked(result);
}

void Imported::load() {
  PyObject* module = nullptr;
  sleep_if_ended([&] { module = PyImport_ImportModule(module_); });
  object_ = nb::getattr(checked(module), name_).release().ptr();
}

WithoutGil::~WithoutGil() {
  sleep_if_ended([this] { PyEval_RestoreThread(state_); });
}

WithGil::WithGil() {
  sleep_if_ended([this] { state_ = PyGILState_Ensure(); });
}

std::shared_ptr<const void> keep(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* kept) {
            if (Py_IsInitialized() == 0) return;
            const WithGil gil;
            sleep_if_ended([kept] { Py_DECREF(kept); });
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
  const auto size = static_cast<Py_ssize_t>(text.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it.
  return checked(PyUnicode_DecodeUTF8(text.data(), size, "surrogateescape"));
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
