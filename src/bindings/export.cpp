// What `export` asks of the core: the text of its files, but for the runtime.

#include "bindings/arrays.h"
#include "bindings/listing.h"
#include "bindings/module.h"
#include "export/c_source.h"
#include "export/launch_description.h"
#include "export/names.h"
#include "runtime/float_mode.h"
#include "runtime/running.h"

namespace lanewise::bindings {
namespace {

using exporting::Subject;

/// Where an array was. It does not keep the array alive, so its address is only ever compared.
struct Example {
  explicit Example(nb::handle object) {
    Array array;
    if (!array.open(object)) throw nb::type_error("an example is an array");
    view = array.view();
  }

  runtime::View view;
};

Subject describe_function(std::string name,
                          const std::vector<std::pair<graph::Graph, std::vector<int>>>& graphs,
                          const nb::list& example) {
  std::vector<runtime::Argument> arguments(example.size());
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    if (nb::isinstance<Example>(example[at])) {
      arguments[at].view = &nb::cast<const Example&>(example[at]).view;
    } else {
      arguments[at].integer = nb::cast<std::int64_t>(example[at]);
    }
  }
  std::vector<exporting::TracedGraph> traced;
  traced.reserve(graphs.size());
  for (const auto& [graph, constants] : graphs) traced.push_back({graph, constants});
  return exporting::describe_function(std::move(name), std::move(traced), arguments);
}

auto for_cpu(const Subject& subject, const std::vector<Target>& targets) {
  const runtime::Unlocked unlocked;
  const runtime::DefaultFloatMode mode;
  exporting::CpuExport made = exporting::export_for_cpu(subject, targets);
  return std::tuple(std::move(made.header), std::move(made.source), std::move(made.modules));
}

nb::tuple for_gpu(const Subject& subject, const std::string& language, const nb::callable& line,
                  const nb::callable& variable) {
  const runtime::DefaultFloatMode mode;
  const GpuTarget target = GpuTarget::typical(find_gpu_language(language).value());
  const exporting::GpuExport made =
      exporting::export_for_gpu(subject, target, listing_from(line, variable));
  return nb::make_tuple(made.description, made.sources);
}

}  // namespace

void bind_export(nb::module_& module) {
  nb::class_<Example>(module, "ExportExample")
      .def(nb::init<nb::handle>())
      .def_prop_ro("dtype", [](const Example& self) { return self.view.dtype; })
      .def_prop_ro("is_contiguous", [](const Example& self) { return self.view.contiguous; })
      .def_prop_ro("shape", [](const Example& self) {
        return std::vector(self.view.extents().begin(), self.view.extents().end());
      });
  nb::class_<Subject>(module, "ExportSubject")
      .def_static("of_kernel",
                  [](std::string name, const runtime::Command& command) {
                    return exporting::describe_kernel(std::move(name), command.launch,
                                                      command.specialization);
                  })
      .def_static("of_function", describe_function)
      .def("for_cpu", for_cpu)
      .def("for_gpu", for_gpu);
  module.def("c_identifier",
             [](const std::string& text) { return exporting::identifier_from(text); });
  module.def("cpu_targets", [] { return std::vector(Target::all().begin(), Target::all().end()); });
}

}  // namespace lanewise::bindings
