// Turns the core's exceptions into the classes of lanewise._errors.
#include "front/errors.h"

#include "bindings/module.h"

namespace lanewise::bindings {
namespace {

namespace nb = nanobind;

const char* class_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Compile: return "CompileError";
    case ErrorKind::Bounds: return "BoundsError";
    case ErrorKind::Launch: return "LaunchError";
    case ErrorKind::Device: return "DeviceError";
    case ErrorKind::Assertion: return "KernelAssertionError";
    case ErrorKind::Divergence: return "DivergenceError";
    case ErrorKind::Race: return "RaceError";
    case ErrorKind::Uninitialized: return "UninitializedError";
    case ErrorKind::Interrupted: break;
  }
  return "InternalError";
}

/// A path may hold any bytes, and they must survive the trip back to Python.
nb::object decode(const std::string& text) {
  const auto size = static_cast<Py_ssize_t>(text.size());
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), size, "surrogateescape"));
}

void raise_as(const char* name, const Error& error) {
  try {
    const nb::module_ errors = nb::module_::import_("lanewise._errors");
    const SourceSpan& at = error.span;
    nb::object span = nb::none();
    if (at.line != 0) {
      span = errors.attr("Span")(decode(at.file), at.line, at.column, at.end_column);
    }
    const nb::object type = errors.attr(name);
    const nb::object raised =
        type(decode(error.what()), span, decode(error.mend), decode(error.kernel));
    PyErr_SetObject(type.ptr(), raised.ptr());
  } catch (nb::python_error& failure) {
    failure.restore();
  }
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const front::TypeError& error) {
    raise_as("CompileTypeError", error);
  } catch (const front::ValueError& error) {
    raise_as("CompileValueError", error);
  } catch (const Error& error) {
    if (error.kind != ErrorKind::Interrupted) {
      raise_as(class_name(error.kind), error);
    } else if (PyErr_Occurred() == nullptr) {
      // A signal handler's own exception, if one is pending, says more.
      PyErr_SetNone(PyExc_KeyboardInterrupt);
    }
  } catch (const InternalError& error) {
    const char* mend = "This is a fault in Lanewise, not in the kernel. Please report it.";
    raise_as("InternalError", Error(ErrorKind::Compile, error.what(), {}, mend));
  }
}

}  // namespace

void bind_errors(nb::module_& /*module*/) {
  nb::register_exception_translator(translate);
}

}  // namespace lanewise::bindings
