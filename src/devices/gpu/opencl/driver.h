// OpenCL 1.2, through the system's ICD loader.
#pragma once

#include <memory>
#include <string>

#include "devices/gpu/driver.h"

namespace lanewise::devices::gpu::opencl {

/// Both throw a Device error that says what is missing. GPUs come before the other devices.
int count_devices();
std::unique_ptr<gpu::Driver> open_driver(int index, const std::string& name);

}  // namespace lanewise::devices::gpu::opencl
