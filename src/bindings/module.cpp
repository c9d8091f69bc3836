#include "bindings/module.h"

NB_MODULE(_core, module) {
  using namespace lanewise::bindings;
  // Kernels in a module's globals outlive nanobind's census at exit.
  nb::set_leak_warnings(false);
  for (const auto bind :
       {bind_embedding, bind_front, bind_array_builder, bind_array_function, bind_devices,
        bind_launcher, bind_reports, bind_export, bind_graph, bind_loader, bind_tensor,
        bind_gradients, bind_value_stack, bind_reachable}) {
    bind(module);
  }
}
