#include "bindings/dependency.h"
#include "bindings/module.h"
#include "devices/emulated/processor.h"
#include "devices/gpus.h"
#include "devices/registry.h"
#include "devices/sim/device.h"
#include "runtime/running.h"
#include "runtime/thread_count.h"

namespace lanewise::bindings {
namespace {

nb::object gpu_properties(const std::string& name) {
  const auto* device = dynamic_cast<const devices::gpu::Device*>(&devices::open(name));
  if (device == nullptr) return nb::none();
  const auto& [target, model, driver, memory, buffer] = device->properties();
  return nb::make_tuple(model, driver, !target.is_cpu, memory, buffer, target.max_threads,
                        target.max_shared_bytes, target.has_float64);
}

auto device_statistics(const std::string& name) {
  const auto& [live, peak, pooled, launches, sent, fetched] = devices::open(name).statistics();
  return std::array<std::int64_t, 6>{live, peak, pooled, launches, sent, fetched};
}

nb::dict sim_counts() {
  const devices::sim::Counts totals = devices::sim::total_counts();
  nb::dict named;
  for (const auto& [name, count] : devices::sim::kCountNames) named[name] = totals.*count;
  return named;
}

}  // namespace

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
  module.def("current_device", [] {
    follow_environment();
    return devices::current().name();
  });
  module.def("choose_device", devices::choose, nb::arg("name").none());
  module.def("sync", [](Name name) { synchronize(devices::open(name).queue()); });
  module.def("drain", [](Name name) { drain(devices::open(name).queue()); });
  module.def("sync_all", [] { devices::for_each_queue(runtime::synchronize); });
  module.def("drain_all", [] { devices::for_each_queue(runtime::drain); });
  module.def("empty_cache", devices::empty_cache);
  module.def("device_statistics", device_statistics);
  module.def("count_gpus",
             [](Name kind) { return devices::count_gpus(find_gpu_language(kind).value()); });
  module.def("gpu_properties", gpu_properties);
  module.def("is_emulated",
             [](Name name) { return devices::emulated::find_processor(name).has_value(); });
  module.def("sim_counts", sim_counts);
  module.def("cpu_target", [] {
    follow_environment();
    return devices::cpu_device().target();
  });
  module.def("named_cpu_target", [](Name name) { return Target::named(name); });
  module.def("thread_count", runtime::thread_count);
  module.def("set_thread_count", runtime::set_thread_count);
  module.attr("MAX_THREADS") = runtime::kMaxThreads;
}

}  // namespace lanewise::bindings
