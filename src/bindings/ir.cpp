// Finished IR functions, as the reader hands them to the runtime.
#include <nanobind/stl/string.h>

#include "bindings/module.h"
#include "compile/gpu.h"
#include "ir/printer.h"
#include "ir/rewriter.h"
#include "passes/common/order_threads.h"

namespace lanewise::bindings {

namespace nb = nanobind;

namespace {

/// Source that is right for any launch with so many threads, on contiguous tensors that lie apart.
std::string portable_gpu_source(const ir::Function& kernel, const std::string& language,
                                int threads, bool implicit_barriers) {
  const std::optional<GpuLanguage> found = find_gpu_language(language);
  ensure(found.has_value(), "source was asked for in a language that does not exist");
  const ir::Specialization specialization{.threads = {threads, 1, 1}};
  const auto function = passes::order_threads_for_all_launches(
      {std::make_shared<ir::Function>(ir::clone(kernel)), implicit_barriers}, specialization);
  return gpu::PreparedKernel(*function, specialization, GpuTarget::typical(*found))
      .lower({})
      .source;
}

}  // namespace

void bind_ir(nb::module_& module) {
  nb::class_<ir::Function>(module, "Function")
      .def_ro("name", &ir::Function::name)
      .def("text", [](const ir::Function& function) { return ir::print(function); })
      .def("gpu_source", portable_gpu_source);
}

}  // namespace lanewise::bindings
