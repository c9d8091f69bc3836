// A launch as source for a typical GPU, whatever device it was bound for.
#include "bindings/gpu_source.h"

#include <nanobind/stl/string.h>

#include "bindings/array_source.h"
#include "bindings/call.h"
#include "compile/gpu.h"

namespace lanewise::bindings {
namespace {

std::string text_of(const nb::object& answer) {
  const auto bytes = nb::cast<nb::bytes>(answer);
  return {bytes.c_str(), bytes.size()};
}

/// `is_frugal` asks for a device with neither Float64 nor exact division, which tests have no other
/// way to reach.
std::string source_of_launch(const Binding& binding, const std::string& language,
                             const nb::callable& line, const nb::callable& variable,
                             bool is_frugal) {
  GpuTarget target = typical_gpu(language);
  if (is_frugal) target.has_float64 = target.divides_exactly = false;
  return gpu_source(binding.launch.executable->function(), binding.specialization,
                    binding.launch.words, target, listing_from(line, variable));
}

}  // namespace

GpuTarget typical_gpu(const std::string& language) {
  const std::optional<GpuLanguage> found = find_gpu_language(language);
  ensure(found.has_value(), "source was asked for in a language that does not exist");
  return GpuTarget::typical(*found);
}

std::string gpu_source(const ir::Function& function, const ir::Specialization& specialization,
                       runtime::Words words, const GpuTarget& target, const gpu::Listing& listing) {
  const gpu::PreparedKernel prepared(function, specialization, target);
  const gpu::Claims claims =
      runtime::is_empty_grid(words) ? gpu::Claims{} : prepared.prove(words).claims;
  return prepared.lower(claims, listing).source;
}

gpu::Listing listing_from(const nb::callable& line, const nb::callable& variable) {
  return {
      .line = [=](const SourceSpan& span) { return text_of(line(to_str(span.file), span.line)); },
      .variable =
          [=](const SourceSpan& span) {
            return text_of(variable(to_str(span.file), span.line, span.column, span.end_column));
          }};
}

void bind_gpu_source(nb::module_& module) {
  module.def("gpu_source", source_of_launch, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg("is_frugal") = false);
  nb::class_<ArraySource>(module, "ArraySource").def("stages", &ArraySource::stages);
}

}  // namespace lanewise::bindings
