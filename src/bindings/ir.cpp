// Finished IR functions, as the reader hands them to the runtime.
#include <nanobind/stl/string.h>

#include "bindings/module.h"
#include "ir/printer.h"

namespace lanewise::bindings {

namespace nb = nanobind;

void bind_ir(nb::module_& module) {
  nb::class_<ir::Function>(module, "Function")
      .def_ro("name", &ir::Function::name)
      .def("text", [](const ir::Function& function) { return ir::print(function); });
}

}  // namespace lanewise::bindings
