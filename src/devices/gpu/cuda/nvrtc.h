// Finding NVRTC, and what to ask of it for a GPU.
#pragma once

#include "devices/gpu/runtime_compiler.h"

namespace lanewise::devices::gpu::cuda {

/// The newest whose code a driver of that major version can load: on the loader's path, among
/// NVIDIA's Python packages or in a toolkit. Throws a Device error if there is none.
gpu::RuntimeCompiler open_nvrtc(int driver_major);

/// Machine code if NVRTC knows the compute capability, such as 89. For a newer GPU, PTX that the
/// driver will compile. Throws a Device error for an older one.
Architecture choose_architecture(const gpu::RuntimeCompiler& nvrtc, int capability);

}  // namespace lanewise::devices::gpu::cuda
