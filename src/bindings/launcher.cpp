// `kernel[grid]`, written against CPython's own slots because every launch passes through it.
#include <Python.h>
#include <structmember.h>

#include <cstddef>

#include "autograd/kernel_launch.h"
#include "bindings/call.h"
#include "bindings/module.h"
#include "bindings/torch.h"
#include "runtime/recording.h"
#include "runtime/running.h"

namespace lanewise::bindings {
namespace {

struct Launcher {
  PyObject head;
  vectorcallfunc call;
  PyObject* kernel;
  PyObject* grid;
};

PyTypeObject* launcher_type = nullptr;
constinit Lazy compiled_kernel_class(hooks, "compiled_kernel_class");

Launcher& as_launcher(PyObject* object) {
  return *reinterpret_cast<Launcher*>(object);
}

nb::object run(const Launcher& self, const CallArguments& arguments) {
  launch_now(self.kernel, self.grid, arguments);
  return nb::none();
}

nb::object bind(const Launcher& self, const CallArguments& arguments) {
  return nb::cast(bind_launch(self.kernel, self.grid, arguments));
}

nb::object compile(const Launcher& self, const CallArguments& arguments) {
  runtime::Command command = bind_launch(self.kernel, self.grid, arguments);
  command.release_arguments();
  return compiled_kernel_class(command);
}

nb::object enqueue(const Launcher& self, const CallArguments& arguments) {
  runtime::Command command = bind_launch(self.kernel, self.grid, arguments);
  runtime::Queue& queue = command.device->queue();
  if (runtime::is_recording()) {
    record(std::move(command));
  } else {
    submit(queue, autograd::prepare(std::move(command)));
  }
  return nb::none();
}

nb::object timed(const Launcher& self, const CallArguments& arguments) {
  runtime::refuse_while_recording("a timed launch");
  runtime::Command command = bind_launch(self.kernel, self.grid, arguments);
  synchronize(command.device->queue());
  return nb::float_(run_now(autograd::prepare(std::move(command))));
}

using Action = nb::object (*)(const Launcher&, const CallArguments&);

/// A kernel whose class has `_rephrase(error)` raises what that gives, in place of the pending
/// error.
void rephrase_error(PyObject* kernel) {
  nb::python_error error;
  if (PyObject_HasAttrString(kernel, "_rephrase") == 0) return error.restore();
  const nb::object rephrased =
      nb::steal(PyObject_CallMethod(kernel, "_rephrase", "O", error.value().ptr()));
  if (rephrased.is(error.value())) return error.restore();
  if (rephrased.is_valid()) PyErr_SetObject(rephrased.type().ptr(), rephrased.ptr());
}

template <Action Perform>
PyObject* perform(PyObject* self, PyObject* const* values, std::size_t count, PyObject* keywords) {
  try {
    const torch::WithoutDynamo undisturbed;
    CallArguments arguments{values, static_cast<std::size_t>(PyVectorcall_NARGS(count))};
    if (keywords != nullptr) arguments.keywords = items_of(keywords);
    return Perform(as_launcher(self), arguments).release().ptr();
  } catch (const std::exception&) {
    set_python_error(std::current_exception());
    rephrase_error(as_launcher(self).kernel);
    return nullptr;
  }
}

template <Action Perform>
PyMethodDef method(const char* name, const char* documentation) {
  const auto function = [](PyObject* self, PyObject* const* values, Py_ssize_t count,
                           PyObject* keywords) {
    return perform<Perform>(self, values, static_cast<std::size_t>(count), keywords);
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(+function)),
          METH_FASTCALL | METH_KEYWORDS, documentation};
}

int traverse_launcher(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_launcher(self).kernel);
  Py_VISIT(as_launcher(self).grid);
  return 0;
}

void destroy_launcher(PyObject* self) {
  PyObject_GC_UnTrack(self);
  Py_DECREF(as_launcher(self).kernel);
  Py_DECREF(as_launcher(self).grid);
  PyObject_GC_Del(self);
  Py_DECREF(launcher_type);
}

PyObject* show_launcher(PyObject* self) {
  return PyUnicode_FromFormat("%R[%R]", as_launcher(self).kernel, as_launcher(self).grid);
}

nb::object make_launcher_type(const char* name) {
  static std::array methods{
      method<compile>("compile", "Compiles the kernel for these arguments, without running it."),
      method<enqueue>("enqueue", "Queues the launch, and returns without waiting for it."),
      method<timed>("timed", "Launches, and gives the seconds that the device took."),
      method<bind>("_bind", "Gives the launch in a form that can be run later."), PyMethodDef{}};
  static std::array members{
      PyMemberDef{"__vectorcalloffset__", T_PYSSIZET, offsetof(Launcher, call), READONLY},
      PyMemberDef{"_kernel", T_OBJECT_EX, offsetof(Launcher, kernel), READONLY},
      PyMemberDef{"_grid", T_OBJECT_EX, offsetof(Launcher, grid), READONLY}, PyMemberDef{}};
  std::array slots{slot(Py_tp_call, PyVectorcall_Call),
                   slot(Py_tp_traverse, traverse_launcher),
                   slot(Py_tp_dealloc, destroy_launcher),
                   slot(Py_tp_repr, show_launcher),
                   slot(Py_tp_methods, methods.data()),
                   slot(Py_tp_members, members.data()),
                   PyType_Slot{}};
  PyType_Spec specification{name, sizeof(Launcher), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                                Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                            slots.data()};
  return checked(PyType_FromSpec(&specification));
}

PyObject* subscript_kernel(PyObject* kernel, PyObject* grid) {
  if (!nb::inst_ready(kernel))
    return PyErr_Format(PyExc_TypeError, "the kernel is not initialised");
  Launcher* launcher = PyObject_GC_New(Launcher, launcher_type);
  if (launcher == nullptr) return nullptr;
  launcher->call = perform<run>;
  launcher->kernel = Py_NewRef(kernel);
  launcher->grid = Py_NewRef(grid);
  PyObject_GC_Track(launcher);
  return &launcher->head;
}

}  // namespace

void bind_launcher(nb::module_& module) {
  static const std::string name = to_text(module.attr("__name__")) + ".Launcher";
  launcher_type = reinterpret_cast<PyTypeObject*>(make_launcher_type(name.c_str()).release().ptr());
  module.attr("Launcher") = nb::handle(launcher_type);

  nb::class_<Kernel>(module, "Kernel", collected<Kernel>(slot(Py_mp_subscript, subscript_kernel)))
      .def(nb::init<std::string, const nb::sequence&>())
      .def("_set_configs", &Kernel::tune)
      .def("_set_rules",
           [](Kernel& self, bool implicit_barriers, bool allows_unread_axes) {
             self.rules = {implicit_barriers, allows_unread_axes};
           })
      .def("_ask_for_device", [](Kernel& self) { self.asks_for_device = true; })
      .def("_pass_at_run_time",
           [](Kernel& self, std::size_t parameter, std::int64_t least, std::int64_t greatest) {
             self.parameters.at(parameter).least_at_run_time = least;
             self.parameters.at(parameter).greatest_at_run_time = greatest;
           })
      .def("_forget", &Kernel::forget);

  nb::class_<TuningRequest>(module, "TuningRequest")
      .def_ro("types", &TuningRequest::types)
      .def_ro("key", &TuningRequest::key)
      .def_prop_ro("device", [](const TuningRequest& self) { return self.device->name(); })
      .def("bind", [](const TuningRequest& self, std::size_t config) {
        return self.call.bind(*self.device, &self.call.native().configs.at(config));
      });
  nb::class_<runtime::Trial>(module, "Trial")
      .def(nb::init<const runtime::Command&>())
      .def("run", &runtime::Trial::run)
      .def("is_empty", &runtime::Trial::is_empty);
  module.def("latest_config", [](const Kernel& kernel) { return kernel.tuner.latest; });
  module.def("forget_winners", [](Kernel& kernel) { kernel.tuner.winners.clear(); });
}

}  // namespace lanewise::bindings
