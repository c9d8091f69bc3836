// The `sim` device.
#pragma once

#include <memory>

#include "devices/sim/simulator.h"
#include "runtime/device.h"

namespace lanewise::devices::sim {

std::unique_ptr<runtime::Device> make_device();

/// The sum over every launch that the device has finished in this process.
Counts total_counts();

}  // namespace lanewise::devices::sim
