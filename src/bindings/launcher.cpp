// `kernel[grid]`, written against CPython's own slots because every launch passes through it.
#include <nanobind/stl/string.h>
#include <structmember.h>

#include <algorithm>
#include <cstddef>
#include <iterator>

#include "bindings/call.h"
#include "bindings/devices.h"
#include "bindings/module.h"
#include "bindings/recording.h"
#include "bindings/running.h"
#include "bindings/tape.h"
#include "bindings/tape_launch.h"
#include "bindings/torch.h"
#include "devices/registry.h"
#include "ir/printer.h"

namespace lanewise::bindings {
namespace {

struct Launcher {
  PyObject head;
  vectorcallfunc call;
  PyObject* kernel;
  PyObject* grid;
};

PyTypeObject* launcher_type = nullptr;
constinit Imported compiled_kernel_class("lanewise._compiled", "CompiledKernel");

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
  Binding binding = bind_launch(self.kernel, self.grid, arguments);
  // The result is never run, so it need not keep the arguments alive.
  binding.launch.owners.clear();
  binding.written_torch_tensors.clear();
  binding.origin = {};
  return compiled_kernel_class(nb::cast(std::move(binding)));
}

std::shared_ptr<runtime::Batch> take_batch(Binding& binding) {
  const std::vector<Origin::TorchTensor>& torch_tensors = binding.origin.torch_tensors;
  std::ranges::move(pin_torch_tensors(torch_tensors), std::back_inserter(binding.launch.owners));
  for (const nb::handle tensor : binding.written_torch_tensors) torch::bump_version(tensor);
  if (tape::is_in_use() || tape::concerns_autograd(torch_tensors)) tape::note_launch(binding);
  auto batch = std::make_shared<runtime::Batch>();
  batch->launches.push_back(std::move(binding.launch));
  return batch;
}

nb::object enqueue(const Launcher& self, const CallArguments& arguments) {
  Binding binding = bind_launch(self.kernel, self.grid, arguments);
  if (is_recording()) {
    record(std::move(binding));
  } else {
    submit(binding.device->queue(), take_batch(binding));
  }
  return nb::none();
}

nb::object timed(const Launcher& self, const CallArguments& arguments) {
  refuse_while_recording("a timed launch");
  Binding binding = bind_launch(self.kernel, self.grid, arguments);
  sync(binding.device->queue());
  return nb::float_(run_now(take_batch(binding)));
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
    const auto positional = static_cast<std::size_t>(PyVectorcall_NARGS(count));
    return Perform(as_launcher(self), {values, positional, keywords}).release().ptr();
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

template <typename Function>
PyType_Slot slot(int number, Function* function) {
  return {number, reinterpret_cast<void*>(function)};
}

nb::object make_launcher_type() {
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
  PyType_Spec specification{"lanewise._core.Launcher", sizeof(Launcher), 0,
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

int traverse_kernel(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<Kernel>(self)->traverse(visit, arg) : 0;
}

int clear_kernel(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<Kernel>(self)->clear();
  return 0;
}

cpu::Inspection inspect(const Binding& binding) {
  follow_environment();
  return devices::cpu_device().inspect(binding.launch, binding.specialization);
}

}  // namespace

void bind_launcher(nb::module_& module) {
  // Kernels in a module's globals outlive nanobind's census at exit.
  nb::set_leak_warnings(false);
  launcher_type = reinterpret_cast<PyTypeObject*>(make_launcher_type().release().ptr());
  module.attr("Launcher") = nb::handle(launcher_type);

  static const std::array kernel_slots{slot(Py_mp_subscript, subscript_kernel),
                                       slot(Py_tp_traverse, traverse_kernel),
                                       slot(Py_tp_clear, clear_kernel), PyType_Slot{}};
  nb::class_<Kernel>(module, "Kernel", nb::type_slots(kernel_slots.data()))
      .def(nb::init<const nb::str&, const nb::sequence&>())
      .def("_set_configs", &Kernel::tune)
      .def("_set_rules",
           [](Kernel& self, bool implicit_barriers, bool allows_unread_axes) {
             self.rules = {implicit_barriers, allows_unread_axes};
           })
      .def("_ask_for_device", [](Kernel& self) { self.asks_for_device = true; })
      .def("_pass_at_run_time", &Kernel::pass_at_run_time)
      .def("_forget", &Kernel::forget);

  nb::class_<cpu::Inspection>(module, "Inspection")
      .def_ro("target", &cpu::Inspection::target)
      .def_ro("variant", &cpu::Inspection::variant);
  nb::class_<Binding>(module, "BoundLaunch")
      .def_prop_ro(
          "name",
          [](const Binding& self) { return to_str(self.launch.executable->function().name); })
      .def_prop_ro("device", [](const Binding& self) { return self.device->name(); })
      .def(
          "unoptimized_ir",
          [](const Binding& self) { return to_str(ir::print(self.launch.executable->function())); })
      .def("inspect", inspect);
}

}  // namespace lanewise::bindings
