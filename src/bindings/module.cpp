#include "bindings/module.h"

#include "interpreter/reachable.h"
#include "interpreter/value_stack.h"

NB_MODULE(_core, module) {
  using namespace lanewise::bindings;
  // Kernels in a module's globals outlive nanobind's census at exit.
  nb::set_leak_warnings(false);
  for (const auto bind :
       {bind_front, bind_array_builder, bind_array_function, bind_devices, bind_launcher,
        bind_reports, bind_export, bind_graph, bind_tensor, bind_gradients}) {
    bind(module);
  }
  module.def("register", [](nb::handle given) {
    hooks.set(given);
    embed();
    install_loaders();
  });
  module.def("set_main_thread", [](unsigned long identifier) { main_thread = identifier; });
  module.def("walk_references", walk_references);
  module.def("read_slots", read_slots);
  module.def("write_slot", write_slot, nb::arg(), nb::arg(), nb::arg().none());
}
