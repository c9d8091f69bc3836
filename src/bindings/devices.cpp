#include "bindings/module.h"
#include "devices/emulated/processor.h"
#include "devices/gpus.h"
#include "devices/registry.h"
#include "devices/sim/device.h"
#include "runtime/build_id.h"
#include "runtime/running.h"
#include "runtime/thread_count.h"

namespace lanewise::bindings {

void bind_devices(nb::module_& module) {
  using Name = const std::string&;
  nb::class_<Target>(module, "Target")
      .def_ro("name", &Target::name)
      .def_ro("architecture", &Target::architecture)
      .def_ro("cpu", &Target::cpu)
      .def_ro("features", &Target::features)
      .def_ro("vector_bytes", &Target::vector_bytes)
      .def("full_name", &Target::full_name)
      .def("runs_on_host", &Target::runs_on_host);
  nb::class_<compile::Variant>(module, "Variant")
      .def_ro("name", &compile::Variant::name)
      .def_ro("llvm", &compile::Variant::llvm)
      .def_ro("ir", &compile::Variant::ir)
      .def_ro("plan", &compile::Variant::plan);
  module.attr("ENTRY_NAME") = emit::llvm::kEntryName;
  module.attr("BUILD_ID") = runtime::build_id();
  module.def("forget_compiled_code", [] {
    hooks.ask("forget_kernels");
    devices::forget_code();
  });
  module.def("open_device", [](Name name) { return devices::open(name).name(); });
  module.def("current_device", [] { return devices::current().name(); }, kFollowsEnvironment);
  module.def("choose_device", devices::choose, nb::arg("name").none());
  module.def("sync", [](Name name) { synchronize(devices::open(name).queue()); });
  module.def("drain", [](Name name) { drain(devices::open(name).queue()); });
  module.def("sync_all", [] { devices::for_each_queue(runtime::synchronize); });
  module.def("drain_all", [] { devices::for_each_queue(runtime::drain); });
  module.def("empty_cache", devices::empty_cache);
  module.def("device_statistics", [](Name name) { return devices::open(name).statistics().now(); });
  module.def("count_gpus",
             [](Name kind) { return devices::count_gpus(find_gpu_language(kind).value()); });
  module.def("gpu_properties", devices::describe_gpu);
  module.def("is_emulated",
             [](Name name) { return devices::emulated::find_processor(name).has_value(); });
  module.def("sim_counts", devices::sim::total_counts);
  module.def("cpu_target", [] { return devices::cpu_device().target(); }, kFollowsEnvironment);
  module.def("named_cpu_target", [](Name name) { return Target::named(name); });
  module.def("thread_count", runtime::thread_count);
  module.def("set_thread_count", runtime::set_thread_count);
  module.attr("MAX_THREADS") = runtime::kMaxThreads;
}

}  // namespace lanewise::bindings
