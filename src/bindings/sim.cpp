#include "bindings/module.h"
#include "devices/sim/device.h"

namespace lanewise::bindings {

void bind_sim(nanobind::module_& module) {
  module.def("sim_counts", [] {
    const sim::Counts totals = sim::total_counts();
    nanobind::dict named;
    for (const auto& [name, count] : sim::kCountNames) named[name] = totals.*count;
    return named;
  });
}

}  // namespace lanewise::bindings
