// What Python asks about compiled code: its text, `explain`'s findings, and profiles of its runs.
#include <nanobind/stl/set.h>

#include "bindings/devices.h"
#include "bindings/listing.h"
#include "bindings/module.h"
#include "devices/findings.h"
#include "devices/registry.h"
#include "emit/llvm/emitter.h"
#include "export/gpu_text.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "passes/cpu/pipeline.h"
#include "runtime/profile.h"

namespace lanewise::bindings {
namespace {

using namespace nb::literals;
using runtime::Command;
using runtime::Profile;

nb::dict describe_findings(const Command& command) {
  follow_environment();
  const devices::Findings found = devices::findings_of(command);
  const std::vector<std::int64_t>& words = command.launch.words;
  const auto [x, y, z] = command.specialization.threads;
  return nb::borrow<nb::dict>(nb::handle(&PyDict_Type)(
      "target"_a = found.target, "grid"_a = std::tuple(words[0], words[1], words[2]),
      "threads"_a = std::tuple(x, y, z), "remarks"_a = found.remarks, "lines"_a = found.lines,
      "labels"_a = found.labels, "flops"_a = found.flops, "bytes"_a = found.bytes,
      "tensor_bytes"_a = found.tensor_bytes, "has_unknown_loops"_a = found.has_unknown_loops));
}

/// The back end alone, so that tests reach every op at every width without the vectoriser.
auto emit_task(const std::string& ir_text, const std::string& target) {
  ir::Function function = ir::parse(ir_text);
  passes::Context context{.target = Target::named(target)};
  passes::run_passes(passes::cpu::finishing_passes(), function, context);
  emit::llvm::Module emitted = emit::llvm::emit(function, context.target);
  return std::pair(std::move(emitted.text), emitted.scratch_bytes);
}

nb::list totals_of(const Profile& profile) {
  nb::list rows;
  for (const auto& [name, calls, seconds, shortest, longest, bytes, flops] : profile.totals()) {
    rows.append(nb::make_tuple(name, calls, seconds, shortest, longest, bytes, flops));
  }
  return rows;
}

nb::list events_of(const Profile& profile) {
  // The totals are taken second, so that they name every event's kernel.
  const std::vector<Profile::Event> events = profile.events();
  const nb::list totals = totals_of(profile);
  nb::list rows;
  for (const auto& [kernel, grid, start, seconds, bytes, thread] : events) {
    const nb::object name = totals[kernel][0];
    rows.append(nb::make_tuple(name, std::tuple_cat(grid), start, seconds, bytes, thread));
  }
  return rows;
}

}  // namespace

void bind_reports(nb::module_& module) {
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
      .def("inspect", [](const Command& self) {
        follow_environment();
        return devices::cpu_device().inspect(self.launch, self.specialization);
      });
  nb::class_<exporting::ArraySource>(module, "ArraySource")
      .def("stages", [](const exporting::ArraySource& self, const std::string& language,
                        const nb::callable& line, const nb::callable& variable) {
        return self.stages(language, listing_from(line, variable));
      });
  module.def(
      "gpu_source",
      [](const Command& command, const std::string& language, const nb::callable& line,
         const nb::callable& variable, bool is_frugal) {
        return exporting::gpu_text(command, language, listing_from(line, variable), is_frugal);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), "is_frugal"_a = false);
  module.def("findings_of", describe_findings);
  module.def("emit_task", emit_task);
  nb::class_<Profile>(module, "Profile")
      .def(nb::init<>())
      .def("start", &Profile::start)
      .def("stop", &Profile::stop)
      .def("totals", totals_of)
      .def("events", events_of);
}

}  // namespace lanewise::bindings
