// The GPUs of a Mac, through Metal.
#pragma once

#include <memory>
#include <string>

#include "devices/gpu/driver.h"

namespace lanewise::devices::gpu::metal {

/// Both throw a Device error that says what is missing.
int count_devices();
std::unique_ptr<gpu::Driver> open_driver(int index, const std::string& name);

}  // namespace lanewise::devices::gpu::metal
