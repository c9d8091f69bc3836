#include "interpreter/embedding.h"

#include <csignal>

#include "calls/failures.h"
#include "devices/registry.h"
#include "interpreter/dependency.h"
#include "runtime/running.h"

namespace lanewise::interpreter {
namespace {

using runtime::CtrlC;

// `signal.getsignal` wraps this one in Python that takes longer than a launch.
constinit Lazy get_signal_handler("_signal", "getsignal");
constinit Lazy default_interrupt_handler("_signal", "default_int_handler");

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
  const SaveAndRestore in_kernel(runtime::is_in_kernel, true);
  const nb::object stream = nb::borrow(PySys_GetObject("stdout"));
  if (stream.is_valid() && !stream.is_none()) call(stream.attr("write"), std::string(line) + '\n');
}

void issue_warning(const SourceSpan& span, std::string_view message) {
  const WithGil gil;
  const SaveAndRestore in_kernel(runtime::is_in_kernel, true);
  hooks.ask("warn_of_kernel", std::string(message), span.file, span.line);
}

void translate(const std::exception_ptr& exception, void* /*payload*/) try {
  const auto [kind, error] = calls::classify(exception);
  if (error.kind == ErrorKind::Interrupted) {
    // A signal handler's own exception, if one is pending, says more.
    if (PyErr_Occurred() == nullptr) PyErr_SetNone(PyExc_KeyboardInterrupt);
    return;
  }
  const nb::object raised = hooks.ask("make_error", kind, std::string(error.what()), error.span,
                                      error.mend, error.kernel);
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
} catch (nb::python_error& failure) {
  failure.restore();
}

}  // namespace

void embed() {
  runtime::embedder = {[]() -> void* { return PyEval_SaveThread(); }, restore_thread,
                       has_other_threads, run_signal_handlers, meaning_of_ctrl_c};
  runtime::set_listeners(print_to_stdout, issue_warning);
  nb::register_exception_translator(translate);
}

void follow_environment() {
  // Python's copy is watched, because `getenv` reads through the whole environment.
  static auto& known = *std::make_unique<std::optional<Dependencies>>().release();
  if (known && known->holds()) return;
  known = Dependencies(hooks.ask("watch_environment"));
  devices::follow_environment();
}

}  // namespace lanewise::interpreter
