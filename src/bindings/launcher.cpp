// `kernel[grid]`, written against CPython's own slots because every launch passes through it.
#include <Python.h>
#include <structmember.h>

#include "bindings/kernel_call.h"
#include "bindings/module.h"
#include "calls/kernel_call.h"
#include "devices/registry.h"
#include "interpreter/torch.h"

namespace lanewise::bindings {
namespace {

struct Launcher {
  PyObject head;
  vectorcallfunc call;
  PyObject* kernel;
  PyObject* grid;
};

PyTypeObject* launcher_type = nullptr;

Launcher& as_launcher(PyObject* object) {
  return *reinterpret_cast<Launcher*>(object);
}

nb::object compile(runtime::Command command) {
  command.release_arguments();
  return hooks.ask("compiled_kernel_class", command);
}

nb::object enqueue(runtime::Command command) {
  calls::enqueue(std::move(command));
  return nb::none();
}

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

/// Launches, or else gives `Use` the bound launch.
template <auto Use>
PyObject* perform(PyObject* self, PyObject* const* values, std::size_t count, PyObject* keywords) {
  try {
    const torch::WithoutDynamo undisturbed;
    CallArguments arguments{values, static_cast<std::size_t>(PyVectorcall_NARGS(count))};
    if (keywords != nullptr) arguments.keywords = items_of(keywords);
    const auto& [head, call, kernel, grid] = as_launcher(self);
    if constexpr (std::is_null_pointer_v<decltype(Use)>) {
      launch_now(kernel, grid, arguments);
      Py_RETURN_NONE;
    } else {
      return nb::cast(Use(bind_launch(kernel, grid, arguments))).release().ptr();
    }
  } catch (const std::exception&) {
    set_python_error(std::current_exception());
    rephrase_error(as_launcher(self).kernel);
    return nullptr;
  }
}

template <auto Use>
PyMethodDef method(const char* name, const char* documentation) {
  const auto function = [](PyObject* self, PyObject* const* values, Py_ssize_t count,
                           PyObject* keywords) {
    return perform<Use>(self, values, static_cast<std::size_t>(count), keywords);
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
      method<calls::run_timed>("timed", "Launches, and gives the seconds that the device took."),
      method<std::identity{}>("_bind", "Gives the launch in a form that can be run later."),
      PyMethodDef{}};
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
  launcher->call = perform<nullptr>;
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
      .def_rw("_asks_for_device", &Kernel::asks_for_device)
      .def("_pass_at_run_time", &Kernel::pass_at_run_time)
      .def("_pass_pointers", &Kernel::pass_pointers)
      .def("_latest_config", [](const Kernel& self) { return self.tuner.latest; })
      .def("_forget_winners", [](Kernel& self) { self.tuner.winners.clear(); })
      .def("_forget", &Kernel::forget);
  nb::class_<runtime::LaunchTable>(module, "LaunchTable")
      .def("__init__",
           [](runtime::LaunchTable* self, nb::handle function, runtime::LaunchRules rules) {
             std::construct_at(self, keep_as<const ir::Function>(function), rules);
           });
  nb::class_<Origin>(module, "Origin")
      .def("bind", [](const Origin& self, const std::string& device, std::size_t config) {
        return self.bind(devices::open(device),
                         &nb::inst_ptr<Kernel>(self.self)->configs.at(config));
      });
  nb::class_<runtime::Trial>(module, "Trial")
      .def(nb::init<const runtime::Command&>())
      .def("run", &runtime::Trial::run)
      .def("is_empty", &runtime::Trial::is_empty);
}

}  // namespace lanewise::bindings
