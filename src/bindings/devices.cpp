#include "bindings/dependency.h"
#include "bindings/module.h"
#include "devices/emulated/processor.h"
#include "devices/gpus.h"
#include "devices/registry.h"
#include "devices/sim/device.h"
#include "runtime/running.h"
#include "runtime/thread_count.h"

namespace lanewise::bindings {

void follow_environment() {
  // Python's copy is watched, because `getenv` reads through the whole environment.
  static auto& known = *std::make_unique<std::optional<Dependencies>>().release();
  if (known && known->holds()) return;
  known = Dependencies(hooks.ask("watch_environment"));
  devices::follow_environment();
}

void bind_devices(nb::module_& module) {
  using Name = const std::string&;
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
