#include "interpreter/bridge.h"

#include <unistd.h>

#include "support/error.h"

namespace lanewise::interpreter {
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

void Lazy::load() {
  ensure(name_ != nullptr, "the extension is used before its hooks are registered");
  if (holder_ != nullptr) return set(holder_->find(name_));
  PyObject* imported = nullptr;
  sleep_if_ended([&] { imported = PyImport_ImportModule(module_); });
  set(checked(imported).attr(name_));
}

nb::object Lazy::find(const char* member) {
  PyObject* holder = get().ptr();
  PyObject* found = nullptr;
  sleep_if_ended([&] { found = PyObject_GetAttrString(holder, member); });
  return checked(found);
}

void restore_thread(void* state) {
  sleep_if_ended([state] { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); });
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

}  // namespace lanewise::interpreter
