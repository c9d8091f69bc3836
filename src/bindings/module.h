// The parts of the extension module `lanewise._core`, one to a file.
#pragma once

#include <nanobind/nanobind.h>

namespace lanewise::bindings {

void bind_errors(nanobind::module_& module);
void bind_front(nanobind::module_& module);
void bind_ir(nanobind::module_& module);
void bind_emit(nanobind::module_& module);

void bind_array_builder(nanobind::module_& module);
void bind_array_function(nanobind::module_& module);
void bind_gpus(nanobind::module_& module);
void bind_devices(nanobind::module_& module);
void bind_explain(nanobind::module_& module);
void bind_export(nanobind::module_& module);
void bind_gradients(nanobind::module_& module);
void bind_graph(nanobind::module_& module);
void bind_profile(nanobind::module_& module);
void bind_tuning(nanobind::module_& module);
void bind_launcher(nanobind::module_& module);
void bind_loader(nanobind::module_& module);
void bind_running(nanobind::module_& module);
void bind_sim(nanobind::module_& module);
void bind_tensor(nanobind::module_& module);
void bind_torch_call(nanobind::module_& module);

}  // namespace lanewise::bindings
