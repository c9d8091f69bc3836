// What the core needs of the interpreter that it lives in: its lock, its signals, its output and
// its exceptions.
#include <csignal>

#include "autograd/tape.h"
#include "bindings/module.h"
#include "front/errors.h"
#include "runtime/running.h"

namespace lanewise::bindings {
namespace {

using runtime::CtrlC;

// `signal.getsignal` wraps this one in Python that takes longer than a launch.
constinit Lazy get_signal_handler("_signal", "getsignal");
constinit Lazy default_interrupt_handler("_signal", "default_int_handler");
constinit Lazy warn_of_kernel(hooks, "warn_of_kernel");
constinit Lazy make_error(hooks, "make_error");

unsigned long main_thread = 0;

bool has_other_threads() {
  const PyThreadState* thread = PyThreadState_Get();
  return thread->next != nullptr || thread->prev != nullptr;
}

void run_signal_handlers() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

CtrlC meaning_of_ctrl_c() {
  if (PyThread_get_thread_ident() != main_thread) return CtrlC::Unheeded;
  const nb::object handler = get_signal_handler(SIGINT);
  if (handler.is(default_interrupt_handler.get())) return CtrlC::Stops;
  return PyCallable_Check(handler.ptr()) != 0 ? CtrlC::Asks : CtrlC::Unheeded;
}

void print_to_stdout(std::string_view line) {
  const WithGil gil;
  const runtime::KernelCallback callback;
  const nb::object stream = nb::borrow(PySys_GetObject("stdout"));
  if (stream.is_valid() && !stream.is_none()) call(stream.attr("write"), std::string(line) + '\n');
}

void issue_warning(const SourceSpan& span, std::string_view message) {
  const WithGil gil;
  const runtime::KernelCallback callback;
  warn_of_kernel(std::string(message), span.file, span.line);
}

/// The kinds are those of `ErrorKind` in its order, and then these.
enum : std::uint8_t { kTypeError = 8, kValueError, kGradientError, kInternalError };
static_assert(static_cast<int>(ErrorKind::Interrupted) == kTypeError);

void raise_as(int kind, const Error& error) {
  try {
    const auto& [file, line, column, end_column] = error.span;
    const nb::object raised =
        make_error(kind, std::string(error.what()), std::tuple(file, line, column, end_column),
                   error.mend, error.kernel);
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  } catch (nb::python_error& failure) {
    failure.restore();
  }
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const front::TypeError& error) {
    raise_as(kTypeError, error);
  } catch (const front::ValueError& error) {
    raise_as(kValueError, error);
  } catch (const autograd::GradientError& error) {
    raise_as(kGradientError, Error(ErrorKind::Launch, error.what(), {}, error.mend));
  } catch (const InternalError& error) {
    raise_as(kInternalError, Error(ErrorKind::Compile, error.what()));
  } catch (const Error& error) {
    if (error.kind != ErrorKind::Interrupted) return raise_as(static_cast<int>(error.kind), error);
    // A signal handler's own exception, if one is pending, says more.
    if (PyErr_Occurred() == nullptr) PyErr_SetNone(PyExc_KeyboardInterrupt);
  }
}

}  // namespace

void bind_embedding(nb::module_& module) {
  runtime::embedder = {[]() -> void* { return PyEval_SaveThread(); }, restore_thread,
                       has_other_threads, run_signal_handlers, meaning_of_ctrl_c};
  runtime::set_listeners(print_to_stdout, issue_warning);
  module.def("set_main_thread", [](unsigned long identifier) { main_thread = identifier; });
  module.def("register", [](nb::handle given) {
    hooks.set(given);
    nb::register_exception_translator(translate);
  });
}

}  // namespace lanewise::bindings
