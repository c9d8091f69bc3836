// The parts of the extension module `lanewise._core`, one to a file.
#pragma once

#include "interpreter/casters.h"
#include "interpreter/embedding.h"

namespace lanewise::bindings {

using namespace interpreter;

void bind_array_builder(nb::module_& module);
void bind_array_function(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_export(nb::module_& module);
void bind_front(nb::module_& module);
void bind_gradients(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_launcher(nb::module_& module);
void bind_reports(nb::module_& module);
void bind_tensor(nb::module_& module);

/// A call guard, for a function whose answer depends on the environment's choice of a device.
struct FollowsEnvironment {
  FollowsEnvironment() { follow_environment(); }
};
inline constexpr nb::call_guard<FollowsEnvironment> kFollowsEnvironment;

}  // namespace lanewise::bindings
