// What Python asks about compiled code: its text, `explain`'s findings, and profiles of its runs.
#include <nanobind/stl/set.h>

#include "bindings/module.h"
#include "devices/findings.h"
#include "devices/registry.h"
#include "export/gpu_text.h"
#include "ir/printer.h"
#include "runtime/profile.h"

namespace lanewise::bindings {

void bind_reports(nb::module_& module) {
  using runtime::Command;
  using runtime::Profile;
  const auto inspect = [](const Command& self) {
    return devices::cpu_device().inspect(self.launch, self.specialization);
  };
  nb::class_<ir::Function>(module, "Function")
      .def_ro("name", &ir::Function::name)
      .def("text", [](const ir::Function& function) { return ir::print(function); })
      .def("gpu_source", exporting::portable_gpu_text);
  nb::class_<devices::cpu::Inspection>(module, "Inspection")
      .def_ro("target", &devices::cpu::Inspection::target)
      .def_ro("variant", &devices::cpu::Inspection::variant);
  nb::class_<Command>(module, "BoundLaunch")
      .def_prop_ro("name", &Command::name)
      .def_prop_ro("device", [](const Command& self) { return self.device->name(); })
      .def("unoptimized_ir",
           [](const Command& self) { return ir::print(self.launch.executable->function()); })
      .def("inspect", inspect, kFollowsEnvironment);
  nb::class_<exporting::ArraySource>(module, "ArraySource")
      .def("stages", &exporting::ArraySource::stages);
  module.def("gpu_source", exporting::gpu_text, nb::arg(), nb::arg(), nb::arg(),
             nb::arg("is_frugal") = false);
  module.def("findings_of", devices::findings_of, kFollowsEnvironment);
  module.def("emit_task", compile::emit_task);
  nb::class_<Profile>(module, "Profile")
      .def(nb::init<>())
      .def("start", &Profile::start)
      .def("stop", &Profile::stop)
      .def("totals", &Profile::totals)
      .def("events", &Profile::events);
}

}  // namespace lanewise::bindings
