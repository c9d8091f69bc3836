// What `export` asks of the core: the text of its files, but for the runtime.

#include "bindings/module.h"
#include "export/c_source.h"
#include "export/launch_description.h"
#include "export/names.h"
#include "interpreter/arrays.h"

namespace lanewise::bindings {

void bind_export(nb::module_& module) {
  using exporting::Subject;
  using runtime::View;
  // It does not keep the array alive, so its address is only ever compared.
  nb::class_<View>(module, "ExportExample")
      .def("__init__", [](View* self, nb::handle array) { *self = PythonArray(array).view(); })
      .def_ro("dtype", &View::dtype)
      .def_ro("is_contiguous", &View::contiguous)
      .def_prop_ro("shape", &View::extents);
  nb::class_<Subject>(module, "ExportSubject")
      .def_static("of_kernel", exporting::describe_kernel)
      .def_static("of_function", exporting::describe_function)
      .def("for_cpu", exporting::export_for_cpu)
      .def("for_gpu", exporting::export_for_gpu);
  module.def("c_identifier",
             [](const std::string& text) { return exporting::identifier_from(text); });
  module.def("cpu_targets", [] { return std::vector(Target::all().begin(), Target::all().end()); });
}

}  // namespace lanewise::bindings
