// PyTorch's tracers record its own operations, and would replay a call without its launch.
#pragma once

namespace lanewise::bindings::torch {

/// Raises if `torch.jit.trace` or `make_fx` is recording this thread. PyTorch must be imported.
void refuse_if_traced();

}  // namespace lanewise::bindings::torch
