#include "bindings/devices.h"

#include <cstdlib>
#include <utility>

#include "bindings/module.h"
#include "devices/gpus.h"
#include "devices/registry.h"
#include "devices/sim/device.h"
#include "runtime/running.h"
#include "runtime/thread_count.h"
#include "support/text.h"

namespace lanewise::bindings {
namespace {

/// Watches the dict behind `os.environ`, because `getenv` reads through the whole environment.
class Variable {
 public:
  explicit constexpr Variable(const char* name) : name_(name) {}

  bool has_changed() {
    if (key_ == nullptr) {
      const nb::object environment = nb::module_::import_("os").attr("environ");
      const nb::object values = nb::getattr(environment, "_data", nb::none());
      if (!PyDict_Check(values.ptr())) return true;
      values_ = values.inc_ref().ptr();
      key_ = PyBytes_FromString(name_);
      seen_ = Py_NewRef(Py_None);
    }
    PyObject* value = PyDict_GetItemWithError(values_, key_);
    if (value == seen_) return false;
    Py_XSETREF(seen_, Py_XNewRef(value));
    return true;
  }

  std::string value() const {
    const char* text = std::getenv(name_);
    return text != nullptr ? text : "";
  }

 private:
  const char* name_;
  PyObject* values_ = nullptr;
  PyObject* key_ = nullptr;
  PyObject* seen_ = nullptr;
};

constinit Variable device_variable("LANEWISE_DEVICE");
constinit Variable cpu_variable("LANEWISE_CPU");
runtime::Device* default_device = nullptr;
thread_local runtime::Device* chosen_device = nullptr;

runtime::Device& open_default_device() {
  const char* forced = std::getenv("LANEWISE_FORCE_DEVICE");
  if (forced != nullptr && *forced != '\0') return devices::open(forced);
  const std::string name = device_variable.value();
  try {
    return devices::open(name.empty() ? "cpu" : name);
  } catch (const Error& error) {
    throw Error(error.kind, concat("LANEWISE_DEVICE: ", error.what()), {}, error.mend);
  }
}

std::optional<std::string> choose_device(const std::optional<std::string>& name) {
  runtime::Device* previous = std::exchange(chosen_device, name ? &devices::open(*name) : nullptr);
  return previous != nullptr ? std::optional(previous->name()) : std::nullopt;
}

void for_each_queue(void (*visit)(runtime::Queue&)) {
  visit(devices::cpu_device().queue());
  for (devices::gpu::Device* device : devices::open_gpus()) visit(device->queue());
}

void empty_cache(const std::string& name) {
  runtime::Device& device = devices::open(name);
  if (device.shares_host_memory()) return device.empty_cache();
  drain(device.queue());
  const runtime::Unlocked unlocked;
  device.empty_cache();
}

nb::dict device_statistics(const std::string& name) {
  const runtime::Statistics& counts = devices::open(name).statistics();
  nb::dict result;
  result["live"] = counts.live.load();
  result["peak"] = counts.peak.load();
  result["pooled"] = counts.pooled.load();
  result["launches"] = counts.launches.load();
  result["sent"] = counts.sent.load();
  result["fetched"] = counts.fetched.load();
  return result;
}

int count_gpus(const std::string& kind) {
  const std::optional<GpuLanguage> language = find_gpu_language(kind);
  if (!language) throw nb::value_error("the kinds of GPU are cuda, hip, metal and opencl");
  try {
    return devices::count_gpus(*language);
  } catch (const Error&) {
    return 0;  // Opening one says why.
  }
}

nb::object gpu_properties(const std::string& name) {
  const auto* device = dynamic_cast<const devices::gpu::Device*>(&devices::open(name));
  if (device == nullptr) return nb::none();
  const devices::gpu::Properties& properties = device->properties();
  nb::dict result;
  result["model"] = properties.model;
  result["driver"] = properties.version;
  result["is_gpu"] = !properties.target.is_cpu;
  result["memory_bytes"] = properties.memory_bytes;
  result["max_buffer_bytes"] = properties.max_buffer_bytes;
  result["max_threads"] = properties.target.max_threads;
  result["max_shared_bytes"] = properties.target.max_shared_bytes;
  result["has_float64"] = properties.target.has_float64;
  return result;
}

nb::dict sim_counts() {
  const devices::sim::Counts totals = devices::sim::total_counts();
  nb::dict named;
  for (const auto& [name, count] : devices::sim::kCountNames) named[name] = totals.*count;
  return named;
}

}  // namespace

void follow_environment() {
  if (device_variable.has_changed()) default_device = nullptr;
  if (cpu_variable.has_changed()) devices::cpu_device().request_target(cpu_variable.value());
}

runtime::Device& current_device() {
  if (chosen_device != nullptr) return *chosen_device;
  if (default_device == nullptr) default_device = &open_default_device();
  return *default_device;
}

void bind_devices(nb::module_& module) {
  module.def("open_device", [](const std::string& name) { return devices::open(name).name(); });
  module.def("current_device", [] {
    follow_environment();
    return current_device().name();
  });
  module.def("choose_device", choose_device, nb::arg("name").none());
  module.def("sync", [](const std::string& name) { synchronize(devices::open(name).queue()); });
  module.def("drain", [](const std::string& name) { drain(devices::open(name).queue()); });
  module.def("sync_all", [] { for_each_queue(runtime::synchronize); });
  module.def("drain_all", [] { for_each_queue(runtime::drain); });
  module.def("empty_cache", empty_cache);
  module.def("device_statistics", device_statistics);
  module.def("count_gpus", count_gpus);
  module.def("gpu_properties", gpu_properties);
  module.def("sim_counts", sim_counts);
  module.def("cpu_target", [] {
    follow_environment();
    return devices::cpu_device().target();
  });
  module.def("named_cpu_target", [](const std::string& name) { return Target::named(name); });
  module.def("thread_count", runtime::thread_count);
  module.def("set_thread_count", runtime::set_thread_count);
  module.attr("MAX_THREADS") = runtime::kMaxThreads;
}

}  // namespace lanewise::bindings
