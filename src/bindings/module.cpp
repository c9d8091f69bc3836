#include "bindings/module.h"

#include "bindings/gpu_source.h"

NB_MODULE(_core, module) {
  using namespace lanewise::bindings;
  bind_errors(module);
  bind_ir(module);
  bind_emit(module);

  bind_array_builder(module);
  bind_array_function(module);
  bind_devices(module);
  bind_gpus(module);
  bind_launcher(module);
  bind_explain(module);
  bind_gpu_source(module);
  bind_export(module);
  bind_graph(module);
  bind_profile(module);
  bind_tuning(module);
  bind_loader(module);
  bind_running(module);
  bind_sim(module);
  bind_tensor(module);
  bind_gradients(module);
  bind_torch_call(module);
  bind_front(module);
}
